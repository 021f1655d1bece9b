import signal
import subprocess
import sys
import time

import pytest
import tomli_w

import factories
from helpers import (
    assert_fails_in_one_line,
    get_program_path,
    make_rows,
    read_csv,
    run_program,
    write_csv,
)


@pytest.fixture
def recipe(encoder, tmp_path):
    path = tmp_path / "tiny.toml"
    path.write_text(tomli_w.dumps(factories.transformer_settings(encoder)))
    return path


def test_fit_export_and_score_user_ratings(recipe, tmp_path):
    rows = [(row[1], row[2], row[4]) for row in make_rows(200)]
    write_csv(tmp_path / "ratings.csv", rows, ["original", "edit", "meanGrade"])
    for command in (
        ["funny-train", "fit", recipe, "--data", "ratings.csv", "-o", "run"],
        ["funny-export", "run", "-o", "my-model"],
        ["funny", "score", "--sample", "--model", "my-model"],
    ):
        result = run_program(*command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr.decode()
    scored = read_csv(result.stdout)
    assert len(scored) == 20
    assert all(0 < float(row["pred"]) < 3 for row in scored)
    assert "Humicroedit" not in (tmp_path / "my-model/README.md").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigint_leaves_no_traceback_and_no_finished_run(recipe, data_dir, tmp_path):
    run = tmp_path / "run"
    command = [get_program_path("funny-train"), "fit", recipe, "--data", data_dir, "-o", run]
    process = subprocess.Popen(
        [*command, "--set", "epochs=9999", "--set", "patience=9999"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (run / "recipe.toml").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 130
    result = run_program("funny-export", run, "-o", tmp_path / "model")
    assert_fails_in_one_line(result, "not a finished run")


def test_full_disk_gives_one_line_error_and_fit_can_be_retried(recipe, data_dir, tmp_path):
    resource = pytest.importorskip("resource")
    arguments = ["fit", recipe, "--data", data_dir, "-o", tmp_path / "run", "--set", "epochs=1"]

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert_fails_in_one_line(
        run_program("funny-train", *arguments, preexec_fn=limit_file_size), "too large"
    )
    assert not (tmp_path / "run" / "run.json").exists()
    assert run_program("funny-train", *arguments).returncode == 0


def test_missing_extra_error_gives_install_command(data_dir):
    code = "import sys; sys.modules['tqdm'] = None; from funny_train.cli import main; main()"
    result = run_program("python", "-c", code, "fit", "minilm", "--data", data_dir, "-o", "x")
    assert_fails_in_one_line(result, "pip install '.[train]'")
