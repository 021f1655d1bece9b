"""Add a score column to a pandas DataFrame."""

import pandas as pd

from funny_runtime import Scorer

frame = pd.DataFrame(
    {
        "original": ["Mayor vows to fix <roads/>", "Mayor vows to fix <roads/>", "No marker here"],
        "edit": ["streets", "toupee", "oops"],
    }
)
frame["pred"] = Scorer().score_many(frame[["original", "edit"]], errors="nan")
print(frame.sort_values("pred", ascending=False))
