import json
import runpy
import socket
import subprocess
import sys

import pytest

from funny_runtime import Scorer
from funny_runtime.model.registry import BUNDLED_MODELS_DIR, list_bundled_models
from helpers import ROOT, get_program_path
from model_fixtures import STORED_MODELS_DIR, add_sensitive_output, make_blend

EXAMPLES_DIR = ROOT / "examples"
HEADLINE = "Mayor fixes <roads/>"


def run_example(name, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES_DIR / name), run_name="__main__")


@pytest.fixture
def rank_entries():
    return runpy.run_path(str(EXAMPLES_DIR / "game_round.py"))["rank_entries"]


def test_pandas_example(capsys):
    pytest.importorskip("pandas")
    run_example("pandas_column.py")
    lines = capsys.readouterr().out.splitlines()
    assert "toupee" in lines[1]
    assert "NaN" in lines[3]


def test_web_example_returns_a_json_object_under_a_preloading_server(scorer):
    pytest.importorskip("gunicorn")
    pytest.importorskip("fastapi")
    httpx = pytest.importorskip("httpx")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [get_program_path("gunicorn"), "--worker-class=asgi", "--preload", "--workers=2"]
        command += ["--no-control-socket", f"--bind=fd://{listener.fileno()}", "web_endpoint:app"]
        server = subprocess.Popen(command, cwd=EXAMPLES_DIR, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/rate"
        try:
            valid, invalid = (
                httpx.get(
                    url, params={"headline": text, "edit": "toupee"}, timeout=60, trust_env=False
                )
                for text in (HEADLINE, "no marker")
            )
        finally:
            server.terminate()
            server.wait()
    rating = scorer.rate(HEADLINE, "toupee")
    assert valid.json() == rating._asdict() | {"grades": list(rating.grades)}
    assert (invalid.status_code, "marker" in invalid.json()["detail"]) == (400, True)


def test_game_example_counts_a_stock_word_once(capsys):
    run_example("game_round.py")
    output = capsys.readouterr().out
    assert output.count("was already played") == 3
    assert "Cy  Senate underwear on budget" in output


def test_game_ranks_valid_entries_by_score(scorer, rank_entries, capsys):
    entries = {"Ann": "streets", "Bo": "", "Cy": "toupee", "Di": "**Toupee**"}
    ranking = rank_entries(scorer, HEADLINE, entries, set())
    assert [player for player, _ in ranking] == ["Cy", "Ann"]
    assert "Bo is disqualified: the edit is empty" in capsys.readouterr().out


@pytest.mark.parametrize(("probability", "qualifying_count"), [(0.01, 1), (0.9, 0)])
def test_game_disqualifies_sensitive_entries(rank_entries, tmp_path, probability, qualifying_count):
    model_dir = add_sensitive_output(STORED_MODELS_DIR / "ridge", tmp_path / "model", probability)
    ranking = rank_entries(Scorer(model_dir), HEADLINE, {"Ann": "toupee"}, set())
    assert len(ranking) == qualifying_count


@pytest.mark.parametrize("model", list_bundled_models())
def test_bare_onnxruntime_example_matches_scorer(model, capsys, tmp_path):
    pytest.importorskip("tokenizers")
    run_example("bare_onnxruntime.py", BUNDLED_MODELS_DIR / model)
    results = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert len(results) == 3
    scorer, names = Scorer(model), ("score", "fit", "sensitive", "percentile")
    for result in results:
        rating = scorer.rate(result["headline"], result["edit"])
        expected = [getattr(rating, name) for name in names]
        assert [result.get(name) for name in names] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "expected"),
    [("ridge", "got 'wordtable'"), ("transformer", "legacy format"), ("blend", "got 'blend'")],
)
def test_bare_onnxruntime_example_rejects_other_models(model, expected, tmp_path):
    pytest.importorskip("tokenizers")
    model_dir = STORED_MODELS_DIR / model
    if model == "blend":
        model_dir = make_blend(tmp_path, {STORED_MODELS_DIR / "ridge": 1.0})
    with pytest.raises(SystemExit, match=expected):
        run_example("bare_onnxruntime.py", model_dir)
