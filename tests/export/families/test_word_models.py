import onnx
import pytest

from factories import WORDS
from funny_export.export import export_run
from funny_runtime import FunnyError, Scorer
from funny_runtime.text.edits import parse_edit
from funny_train.fit import fit
from funny_train.recipe import load_recipe, validate_recipe
from helpers import FUNNY, make_varied_pairs

FAST_TRAINING = ["batch_size=16", "learning_rate=0.01", "epochs=6"]
ALL_COUNTS = 'features=["counts","tfidf","svd","sparse_pca"]'


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("paper-bilstm", FAST_TRAINING),
        ("paper-word2vec-bilstm", [*FAST_TRAINING, "embedding_learning_rate=0.01"]),
        ("bilstm", FAST_TRAINING),
        ("paper-tfidf-ridge", []),
        ("paper-tfidf-ridge", [ALL_COUNTS, 'template=["edited"]', "components=5", "reduce=lemma"]),
        ("paper-word2vec-ridge", ["alpha=1e-5"]),
        (
            "paper-word2vec-ridge",
            ["skip_gram=true", "regressor=linear", "vector_size=8", "word2vec_epochs=200"],
        ),
        ("ridge", []),
    ],
)
def test_exported_word_model_matches_run(resources, data, tmp_path, name, overrides):
    if "word2vec" in name:
        pytest.importorskip("gensim")
    run = fit(load_recipe(name, overrides), data, tmp_path / "run")
    assert run.metadata.dev["rmse"] < 0.6  # Predicting the mean gives about 0.9.
    export_run(run, tmp_path / "model")
    op_types = {node.op_type for node in onnx.load(tmp_path / "model/model.onnx").graph.node}
    assert ("LinearRegressor" in op_types) == (run.recipe.family == "ridge")  # From skl2onnx.
    pairs = [*make_varied_pairs(40), ("<the/>", "in"), ("Mayor bans <plan/> plan plan", "!")]
    scorer = Scorer(tmp_path / "model")
    # The run pads these into one batch, and the runtime pads nothing.
    expected = run.score([parse_edit(*pair) for pair in pairs])
    assert scorer.score_many(pairs) == pytest.approx(expected, abs=1e-4)
    assert scorer.grades(*pairs[0]) @ [0, 1, 2, 3] == pytest.approx(expected[0], abs=1e-4)


def test_word2vec_reports_missing_gensim(resources, data, tmp_path, monkeypatch):
    monkeypatch.setattr("funny_train.words.vectors.find_spec", lambda name: None)
    with pytest.raises(FunnyError, match="gensim"):
        fit(load_recipe("paper-word2vec-ridge"), data, tmp_path / "run")


def test_collinear_features_are_rejected_with_working_hint(data, tmp_path, monkeypatch):
    # Two dimensions that differ only in their last digits, which identify the funny words.
    first_values = {word: 1 + index / 100 for index, word in enumerate(WORDS)}
    lines = [f"{word} {x} {x + 2e-6 * (word in FUNNY)}\n" for word, x in first_values.items()]
    (tmp_path / "glove.txt").write_text("".join(lines))
    monkeypatch.setenv("FUNNY_GLOVE", str(tmp_path / "glove.txt"))
    settings = {"family": "ridge", "name": "x", "vectors": "glove", "features": ["vectors"]}
    linear = fit(validate_recipe(settings | {"regressor": "linear"}), data, tmp_path / "linear")
    with pytest.raises(FunnyError, match=r"collinear.*regressor=ridge"):
        export_run(linear, tmp_path / "model")
    ridge = fit(validate_recipe(settings), data, tmp_path / "ridge")
    assert export_run(ridge, tmp_path / "model")["parity"]["largest_difference"] < 1e-4
