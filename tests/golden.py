"""The bundled models' scores on synthetic headlines.

After intentionally replacing a model, regenerate them: python tests/golden.py
"""

import json
from pathlib import Path

from funny_runtime import Scorer
from funny_runtime.model.registry import list_bundled_models

PATH = Path(__file__).with_name("golden_scores.json")
PAIRS = [
    ("Senate <votes/> on budget after a week of delays", "dances"),
    ("Senate votes on <budget/> after a week of delays", "spending"),
    ("Mayor promises to fix the city's <roads/> by spring", "toupees"),
    ("<Scientists/> warn that the oceans are getting warmer", "Lobsters"),
    ("Bank chief resigns after record <losses/>", "ice cream"),
    ("Governor ’s aides are n’t happy with the “ secret <plan/> ” .", "handshake"),
    ("U.S. exports rise 4.5% to $2,000 a head, says <minister/>", "hamster"),
    ("Café owners in São Paulo <protest/> new tax — again", "marinate"),
    ("BREAKING: STRIKER SIGNS FIVE-YEAR <CONTRACT/>", "NAP"),
    ("<New York/> bans scooters from its parks", "Grandma"),
    ("Rover finds <water/>", "flibbertigibbets"),
    ("Council approves new <library/> near the station", "xqzvk"),
    (
        "After three days of talks behind closed doors, the two unions and the railway agree on "
        "pay, pensions and a shorter <week/> for night staff, ending the longest strike in years",
        "moustache",
    ),
]

if __name__ == "__main__":
    scores = {
        name: Scorer(name).score_many(PAIRS).round(4).tolist() for name in list_bundled_models()
    }
    PATH.write_text(json.dumps(scores, indent=1) + "\n")
