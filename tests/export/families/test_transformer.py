import json

import numpy as np
import onnx
import onnxruntime
import pytest
import tokenizers
import torch

import factories
from funny_export.export import export_blend, export_run
from funny_export.families import transformer
from funny_export.graph import quantization
from funny_export.parity import INT8_ROW_TOLERANCE, score_edits
from funny_runtime import FunnyError, InputError, Scorer
from funny_runtime.model.directory import GRAPH_FILENAME, ModelDirectory
from funny_runtime.model.registry import list_bundled_models
from funny_runtime.text.edits import parse_edit
from funny_train.neural.onnx_import import MATMUL_OPS, QuantizedGraphReader
from funny_train.run.directory import Run
from helpers import make_varied_pairs

PAIRS = make_varied_pairs(40)


def assert_export_matches_run(run, model_dir, precision):
    export_run(run, model_dir, precision)
    onnx.checker.check_model(model_dir / GRAPH_FILENAME, full_check=True)
    scorer = Scorer(model_dir)
    scores = scorer.score_many(PAIRS)
    expected = run.score([parse_edit(*pair) for pair in PAIRS])
    differences = np.sort(np.abs(scores - expected))
    assert differences[-1] <= (1e-4 if precision == "fp32" else INT8_ROW_TOLERANCE)
    # A tiny model is nearly a step function, so quantization can shift a row near the step by a
    # lot. Whether such a row exists depends on the processor that trained the model.
    assert differences[-3] <= 0.05
    assert scores == pytest.approx([scorer.score(*pair) for pair in PAIRS], abs=1e-5)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("bert", {}),
        ("mpnet", {"frozen_layers": 1, "adapter_rank": 2}),
        ("roberta", {"adapter_rank": 2}),
        ("t5", {"template": ["edited", "sep", "replaced", "sep"], "frozen_layers": 1}),
        ("bert", {"relu": True}),
        ("distilbert", {"pooling": "first", "calibrate": True}),
        ("bert", {"pooling": "edit", "template": ["edited", "sep", "replaced"], "feed_forward": 8}),
        (
            "bert",
            {
                "pooling": "pooler",
                "head": "score",
                "template": ["cls", "original", "sep", "edited"],
            },
        ),
        ("bert", {"pooling": "bilstm", "head": "relu"}),
    ],
)
def test_both_precisions_match_run(fit_tiny, tmp_path, model_type, settings):
    run = fit_tiny(encoder=factories.make_encoder(tmp_path / model_type, model_type), **settings)
    for precision in ("int8", "fp32"):
        assert_export_matches_run(run, tmp_path / precision, precision)


@pytest.mark.parametrize("tolerance", [0, np.inf])
@pytest.mark.parametrize("relu", [False, True])
def test_per_token_and_static_scales_match_run(fit_tiny, tmp_path, monkeypatch, tolerance, relu):
    monkeypatch.setattr(quantization, "STATIC_SCALE_TOLERANCE", tolerance)
    assert_export_matches_run(fit_tiny(relu=relu), tmp_path / "model", "int8")


def test_traced_graph_contains_no_source_path(tiny_run, tmp_path):
    export_run(tiny_run, tmp_path, "fp32")
    assert b"transformer_fp32.py" not in (tmp_path / GRAPH_FILENAME).read_bytes()


@pytest.fixture
def run_with_probabilities(tiny_run):
    run = Run(tiny_run.directory)
    head = run.model.predictor.head
    torch.manual_seed(0)
    head.fit, head.sensitive = (torch.nn.Linear(head.linear.in_features, 1) for _ in range(2))
    return run


def test_fit_and_sensitive_outputs_match_torch(run_with_probabilities, tmp_path):
    manifest = export_run(run_with_probabilities, tmp_path / "model")
    assert manifest["outputs"][:4] == ["score", "logits", "fit", "sensitive"]
    assert 0 < manifest["parity"]["sensitive_rms_difference"] < 0.01
    edits = [parse_edit(*pair) for pair in PAIRS]
    expected = transformer.predict_probabilities(run_with_probabilities, edits)
    actual = score_edits(tmp_path / "model", edits)
    assert np.abs(expected["fit"] - expected["sensitive"]).max() > 0.1
    assert actual.fits == pytest.approx(expected["fit"], abs=0.03)
    assert actual.sensitive == pytest.approx(expected["sensitive"], abs=0.03)

    blend = export_blend([run_with_probabilities] * 2, tmp_path / "blend")
    assert blend["outputs"] == ["score", "logits", "fit", "sensitive"]
    assert score_edits(tmp_path / "blend", edits).sensitive == pytest.approx(actual.sensitive)


def test_sensitive_mismatch_is_rejected(run_with_probabilities, tmp_path, monkeypatch):
    monkeypatch.setattr(
        transformer, "predict_probabilities", lambda _, edits: {"sensitive": np.ones(len(edits))}
    )
    with pytest.raises(FunnyError, match="sensitive_rms_difference"):
        export_run(run_with_probabilities, tmp_path / "model")


def test_wordpiece_export_writes_standard_tokenizer_file(tiny_run, tmp_path):
    run = Run(tiny_run.directory)
    spec = json.loads((run.directory / "encoder/tokenizer.json").read_bytes())
    spec["truncation"] = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    run.model.predictor.tokenizer_file = ("wordpiece", spec)
    manifest = export_run(run, tmp_path)
    assert (manifest["format"], manifest["encoder"]["tokenizer"]) == (3, "wordpiece")
    assert b"\n" not in (tmp_path / "tokenizer.json").read_bytes()
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenize = ModelDirectory(tmp_path).load_encoder().tokenize
    for text in [*(headline for headline, _ in PAIRS), "Mayor types [SEP] twice"]:
        assert tokenize(text) == reference.encode(text, add_special_tokens=False).ids


def test_gated_t5_exports_in_int8(fit_tiny, tmp_path):
    encoder = factories.make_encoder(tmp_path / "t5", "t5", feed_forward_proj="gated-gelu")
    run = fit_tiny(encoder=encoder, template=["edited", "sep", "replaced"], pooling="edit")
    assert_export_matches_run(run, tmp_path / "model", "int8")


def test_batch_accepts_edits_of_different_lengths(tiny_run, tmp_path):
    export_run(tiny_run, tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / GRAPH_FILENAME)
    ids = np.random.default_rng(0).integers(5, 90, (3, 8))
    roles = np.array([[0, 2, 0, 0, 0, 0, 1, 1], [0, 0, 2, 2, 2, 0, 1, 1], [0, 0, 0, 0, 2, 2, 1, 1]])

    def score_rows(rows):
        return session.run(["score"], {"input_ids": ids[rows], "roles": roles[rows]})[0]

    single_row_scores = [score_rows([row])[0] for row in range(3)]
    assert len(set(single_row_scores)) == 3
    assert score_rows([0, 1, 2]) == pytest.approx(single_row_scores, abs=1e-5)


def test_model_over_file_size_limit_is_rejected(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "MAX_WEIGHT_BYTES", 1000)
    with pytest.raises(InputError, match="one ONNX file holds"):
        export_run(tiny_run, tmp_path / "model")


@pytest.mark.parametrize("model", list_bundled_models())
def test_int8_matmuls_cannot_saturate_without_vnni(model):
    graph = QuantizedGraphReader(ModelDirectory(model))
    weights = [graph.get_int8_weights(node) for node in graph.find_nodes(*MATMUL_OPS)]
    assert weights
    assert all(2 * 255 * np.abs(matrix.astype(int)).max() < 2**15 for matrix in weights)


def test_unsupported_encoder_exports_only_in_fp32(fit_tiny, tmp_path):
    run = fit_tiny(encoder=factories.make_encoder(tmp_path / "gpt2", "gpt2"), epochs=1)
    with pytest.raises(InputError, match="precision must be fp32"):
        export_run(run, tmp_path / "model", "int8")
    assert export_run(run, tmp_path / "model")["precision"] == "fp32"
    expected = run.score([parse_edit(*pair) for pair in PAIRS])
    assert Scorer(tmp_path / "model").score_many(PAIRS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("relu", [False, True])
def test_training_starts_from_exported_model(fit_tiny, data, tmp_path, relu):
    first = fit_tiny(data=data.add_sources(["humicroedit"]), relu=relu)
    export_run(first, tmp_path / "model")
    no_updates = {"learning_rate": 0, "embedding_learning_rate": 0, "epochs": 1, "relu": relu}
    second = fit_tiny("second", start_from=str(tmp_path / "model"), seed=1, **no_updates)
    assert second.rows.predicted == pytest.approx(first.rows.predicted, abs=0.05)
    assert second.metadata.data["sources"] == ["humicroedit", "own"]
    with pytest.raises(InputError, match="this recipe's shape"):
        fit_tiny("third", start_from=str(tmp_path / "model"), layers=1)


def test_training_continues_from_pruned_export(fit_tiny, tmp_path):
    first = fit_tiny(relu=True)
    export_run(first, tmp_path / "wide")
    no_updates = {"learning_rate": 0, "embedding_learning_rate": 0, "epochs": 1, "relu": True}
    narrow = fit_tiny("narrowed", start_from=str(tmp_path / "wide"), feed_forward=16, **no_updates)
    assert narrow.rows.predicted == pytest.approx(first.rows.predicted, abs=0.1)
    export_run(narrow, tmp_path / "narrow")
    assert QuantizedGraphReader(ModelDirectory(tmp_path / "narrow")).get_feed_forward_width() == 16

    again = fit_tiny("again", start_from=str(tmp_path / "narrow"), feed_forward=16, **no_updates)
    assert again.rows.predicted == pytest.approx(narrow.rows.predicted, abs=0.05)
    with pytest.raises(InputError, match="at most its intermediate_size"):
        fit_tiny("wider", start_from=str(tmp_path / "narrow"), feed_forward=24)
