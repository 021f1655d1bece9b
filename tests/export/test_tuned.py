import onnx
import pytest

import factories
from funny_export.export import export_run
from funny_export.tuned import export_tuned
from funny_runtime import Scorer
from funny_train.data.loading import load_ratings
from funny_train.tune.tuning import tune_model
from helpers import make_rows, write_csv
from model_fixtures import rehash_files


def test_tuned_t5_from_earlier_release_passes_onnx_checker(fit_tiny, tmp_path):
    encoder = factories.make_encoder(tmp_path / "t5", "t5")
    base_dir, tuned_dir = tmp_path / "base", tmp_path / "tuned"
    export_run(fit_tiny(encoder=encoder, template=["edited", "sep", "replaced"]), base_dir)
    rows = [row[1:3] for row in make_rows(150)]
    scores = Scorer(base_dir).score_many(rows)

    # Release 0.3 wrote ONNX Runtime's non-standard name for the operator, at opset 18.
    model = onnx.load(base_dir / "model.onnx")
    model.opset_import[0].version = 18
    for node in model.graph.node:
        node.op_type = node.op_type.replace("RMSNormalization", "SimplifiedLayerNormalization")
    onnx.save(model, base_dir / "model.onnx")
    rehash_files(base_dir)
    with pytest.raises(onnx.checker.ValidationError, match="SimplifiedLayerNormalization"):
        onnx.checker.check_model(model)
    assert Scorer(base_dir).score_many(rows).tolist() == scores.tolist()

    ratings = [[*row, score / 2] for row, score in zip(rows, scores, strict=True)]
    path = write_csv(tmp_path / "ratings.csv", ratings, ["original", "edit", "meanGrade"])
    export_tuned(tune_model(base_dir, load_ratings([path]), tmp_path / "tuning"), tuned_dir)
    onnx.checker.check_model(tuned_dir / "model.onnx", full_check=True)
    assert Scorer(tuned_dir).score_many(rows) == pytest.approx(scores / 2, abs=0.05)
