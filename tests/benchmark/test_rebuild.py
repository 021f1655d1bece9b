"""The baselines must receive the weights that the runtime serves."""

import numpy as np
import pytest

from benchmarks.speed.baselines.rebuild import rebuild_network
from funny_export.export import export_run
from funny_export.graph import quantization
from funny_runtime import Scorer
from funny_runtime.metrics import compute_rmse
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.text.edits import parse_edit
from funny_train.run.directory import apply_calibration
from helpers import make_varied_pairs


def assert_rebuilt_network_matches(model):
    directory, pairs = ModelDirectory(model), make_varied_pairs(40)
    network, calibration = rebuild_network(directory)
    encoder = directory.load_encoder()
    raw_scores = network.predict([encoder.encode(parse_edit(*pair)) for pair in pairs])
    expected = Scorer(model).score_many(pairs)
    assert np.ptp(expected) > 0.3
    assert compute_rmse(apply_calibration(raw_scores, calibration), expected) < 0.02


@pytest.mark.parametrize("model", ["default", "fast"])
def test_rebuild_network_matches_bundled_graph(model):
    assert_rebuilt_network_matches(model)


def test_rebuild_network_matches_relu_graph(fit_tiny, tmp_path, monkeypatch):
    run = fit_tiny(relu=True, calibrate=True)
    for tolerance in (0, 1):  # Per-token scales, then static scales.
        monkeypatch.setattr(quantization, "STATIC_SCALE_TOLERANCE", tolerance)
        export_run(run, tmp_path / "model")
        assert_rebuilt_network_matches(tmp_path / "model")
