"""Run a WordPiece model with onnxruntime and tokenizers alone, as another language would.

    python examples/bare_onnxruntime.py funny_runtime/models/default

This omits the normalization in `funny_runtime/text/`. `Scorer` strips HTML, invisible characters
and emoji, unifies quotation marks and dashes, rejoins pre-tokenized text, and removes punctuation
and chat formatting around the edit. So `dough!` scores as `dough` there, and differently here.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

# The text before the marked word, that word, its replacement, and the text after it.
EDITS = [
    ("Mayor vows to fix ", "roads", "toupee", " by spring"),
    ("Senate ", "votes", "dances", " on the café's budget, again"),
    ("Farmers demand higher prices for ", "milk", "rubber ducks", ""),
]
SECOND_SEGMENT, IN_EDIT = 1, 2

model_dir = Path(sys.argv[1])
manifest = json.loads((model_dir / "manifest.json").read_bytes())
if (kind := manifest.get("encoder", {}).get("tokenizer", manifest["family"])) != "wordpiece":
    sys.exit(f"error: expected a single model with a 'wordpiece' tokenizer, got {kind!r}")
if "pieces" in json.loads((model_dir / "tokenizer.json").read_bytes()):
    sys.exit("error: expected a standard tokenizer.json, got the legacy format; export it again")
tokenizer = Tokenizer.from_file(str(model_dir / "tokenizer.json"))
tokenizer.encode_special_tokens = True  # A literal [SEP] in a headline is text.


def create_inputs(edit: tuple[str, str, str, str]) -> dict[str, np.ndarray]:
    """Apply the manifest's template, whose parts are token ids and names of text segments."""
    before, old, new, after = (tokenizer.encode(t, add_special_tokens=False).ids for t in edit)
    segments = {
        "edited": before + new + after,
        "original": before + old + after,
        "edit": new,
        "replaced": old,
    }
    ids: list[int] = []
    roles: list[int] = []
    segment_count = edit_start = 0
    for part in manifest["encoder"]["template"]:
        segment_count += part in segments
        if part in ("edited", "edit"):  # If the edit occurs twice, the later one is marked.
            edit_start = len(ids) + (len(before) if part == "edited" else 0)
        ids += segments.get(part, [part])
        roles += [SECOND_SEGMENT if segment_count > 1 else 0] * (len(ids) - len(roles))
    for position in range(edit_start, edit_start + len(new)):
        roles[position] += IN_EDIT
    if len(ids) > manifest["limits"]["tokens"]:
        raise ValueError(f"expected at most {manifest['limits']['tokens']} tokens, got {len(ids)}")
    # Never pad: rows share a batch only if their lengths and their edits' lengths are equal.
    return {"input_ids": np.array([ids], np.int64), "roles": np.array([roles], np.int64)}


options = onnxruntime.SessionOptions()
# The graph is already optimized, and higher levels make it slower.
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.add_session_config_entry("session.disable_quant_qdq", "1")
session = onnxruntime.InferenceSession(model_dir / "model.onnx", options, ["CPUExecutionProvider"])
names = [out.name for out in session.get_outputs() if out.name in ("score", "fit", "sensitive")]

for edit in EDITS:
    before, replaced, replacement, after = edit
    outputs = session.run(names, create_inputs(edit))
    result = {name: float(values[0]) for name, values in zip(names, outputs, strict=True)}
    if replacement.lower() == replaced.lower():  # As in `Scorer`, an unchanged headline scores 0.
        result["score"] = 0.0
    if "percentiles" in manifest:
        result["percentile"] = np.interp(result["score"], manifest["percentiles"], range(101))
    print(json.dumps({"headline": f"{before}<{replaced}/>{after}", "edit": replacement} | result))
