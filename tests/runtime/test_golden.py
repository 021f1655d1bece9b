import json

import pytest

import golden
from funny_runtime import Scorer
from funny_runtime.model.registry import list_bundled_models

# Other CPUs and versions of ONNX Runtime round differently.
TOLERANCE = 0.012


@pytest.mark.parametrize("model", list_bundled_models())
def test_bundled_model_matches_golden_scores(model):
    recorded = json.loads(golden.PATH.read_bytes())[model]
    assert Scorer(model).score_many(golden.PAIRS) == pytest.approx(recorded, abs=TOLERANCE)
