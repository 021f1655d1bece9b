import subprocess
import sys

import pytest

from helpers import assert_fails_in_one_line, read_csv, run_cli, run_program

# Click and the runner see Windows; pathlib and the other libraries do not.
SIMULATE_WINDOWS = """
import os, sys, types, click.core
from funny_runtime.cli import main, runner
click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
class WindowsSys:
    platform = "win32"
    def __getattr__(self, name):
        return getattr(sys, name)
runner.sys = WindowsSys()
"""


def run_probe_command(body, *arguments, prelude="", **options):
    """Run a one-line command through `run_command`, without loading numpy or a model."""
    code = f"""{prelude}
import errno, sys, click
from funny_runtime import InputError
from funny_runtime.cli import runner
@click.command("probe")
@click.option("--label-column", metavar="NAME")
@click.option("--scale", metavar="LOW:HIGH")
@click.option("--output", "-o")
@click.option("--data", multiple=True)
@click.option("--json", is_flag=True)
def probe(**options):
    {body}
runner.run_command(lambda: probe)
"""
    return run_program("python", "-c", code, *arguments, **options)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["score", "--sample", "-m", "fast", "--model=default"], "--model/-m was given 2 times"),
        (["rate", "-mfast", "a <b/>", "c", "-m", "default"], "rate accepts it once"),
    ],
)
def test_repeated_model_is_rejected(arguments, expected):
    assert_fails_in_one_line(run_cli(*arguments), expected)


def test_any_repeated_single_value_option_is_rejected():
    result = run_probe_command("pass", "-o", "a", "--output", "b")
    assert_fails_in_one_line(result, "--output/-o was given 2 times")


def test_repeated_flags_multiple_options_and_option_like_values_are_accepted():
    arguments = ["--json", "--json", "--data", "a", "--data", "b", "-o", "-o"]
    result = run_probe_command("print(options['data'], options['output'])", *arguments)
    assert (result.returncode, result.stdout.strip()) == (0, b"('a', 'b') -o")


@pytest.mark.parametrize(
    ("message", "hint"),
    [
        ("pass scale=(1, 5)", " (command line: --scale LOW:HIGH)"),
        ("set label_column or `output`", " (command line: --label-column NAME, --output)"),
        ("the output has no data, and other_column=3", ""),
    ],
)
def test_error_names_the_option_for_a_python_parameter(message, hint):
    result = run_probe_command(f"raise InputError({message!r})")
    assert (result.returncode, result.stderr.decode().strip()) == (2, f"error: {message}{hint}")


@pytest.mark.parametrize("arguments", [["-h"], ["bench", "-m", "fast", "-h"]])
def test_short_help_option(arguments):
    result = run_cli(*arguments)
    assert (result.returncode, result.stdout[:12]) == (0, b"Usage: funny")


def test_exit_handlers_run_and_their_output_is_flushed():
    code = "import atexit, funny_runtime.cli.main as m; atexit.register(print, 'done'); m.main()"
    result = run_program("python", "-c", code, "--version", env={"PYTHONUNBUFFERED": ""})
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, b"done")


def test_command_shortens_the_switch_interval():
    assert float(run_probe_command("print(sys.getswitchinterval())").stdout) < 0.001


@pytest.mark.parametrize(
    ("words", "expected"),
    [("funny ev", "plain,evaluate"), ("funny score -m a -m b --det", "plain,--details")],
)
def test_shell_completion(words, expected):
    env = {"_FUNNY_COMPLETE": "bash_complete", "COMP_WORDS": words}
    result = run_cli(env=env | {"COMP_CWORD": str(words.count(" "))})
    assert (result.returncode, result.stdout.decode().split()) == (0, [expected])


def test_windows_expands_wildcards_in_paths_but_not_in_text(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"original,edit\nBank <lends/>,{name}\n")

    def run_on_windows(*arguments):
        code = SIMULATE_WINDOWS + "main.main()"
        return run_program("python", "-c", code, *arguments, "-m", "fast", cwd=tmp_path).stdout

    assert sorted(row["edit"] for row in read_csv(run_on_windows("score", "*.csv"))) == ["a", "b"]
    assert run_on_windows("rate", "Bank <lends/>", "a*v").startswith(b"Bank a*v")


@pytest.mark.skipif(sys.platform == "win32", reason="simulates Windows on another platform")
@pytest.mark.parametrize(
    ("prelude", "filename", "stdout", "exit_status"),
    [
        (SIMULATE_WINDOWS, None, subprocess.PIPE, 141),
        (SIMULATE_WINDOWS, "a?.csv", subprocess.PIPE, 2),
        (SIMULATE_WINDOWS, None, subprocess.DEVNULL, 2),
        ("", None, subprocess.PIPE, 2),
    ],
    ids=["windows pipe", "invalid filename", "not a pipe", "not windows"],
)
def test_einval_means_closed_pipe_only_on_windows(prelude, filename, stdout, exit_status):
    body = f"raise OSError(errno.EINVAL, 'Invalid argument', {filename!r})"
    result = run_probe_command(body, prelude=prelude, stdout=stdout)
    assert (result.returncode, bool(result.stderr)) == (exit_status, exit_status == 2)
