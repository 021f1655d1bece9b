"""`funny score` under signals, full disks, closed pipes, memory limits and non-UTF-8 locales."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from helpers import assert_fails_in_one_line, get_program_path, read_csv, run_cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
resource = pytest.importorskip("resource")

HEADER, ROW = b"original,edit\n", "Café <votes/> on budget,dances\n".encode()


@pytest.fixture
def old_output(tmp_path):
    path = tmp_path / "out.csv"
    path.write_bytes(HEADER + ROW)
    yield path
    assert path.read_bytes() == HEADER + ROW


def make_limit_setter(name, value):
    return lambda: resource.setrlimit(name, (value, value))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_preserves_old_output_without_traceback(old_output, signal_number):
    process = subprocess.Popen(
        [get_program_path("funny"), "score", "-", "-o", old_output],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdin.write(HEADER + ROW * 1500)
    process.stdin.flush()
    deadline = time.monotonic() + 60
    while not any(path.stat().st_size for path in old_output.parent.glob(".*.part")):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    process.send_signal(signal_number)
    assert process.communicate(timeout=60)[1] == b""
    if signal_number != signal.SIGKILL:
        assert process.returncode == 128 + signal_number
        assert list(old_output.parent.iterdir()) == [old_output]


def test_file_size_limit_preserves_old_output(old_output):
    set_size_limit = make_limit_setter(resource.RLIMIT_FSIZE, 1000)
    result = run_cli(
        "score", "-", "-o", old_output, stdin=HEADER + ROW * 99, preexec_fn=set_size_limit
    )
    assert_fails_in_one_line(result, "too large")


def test_full_stdout_reports_error():
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        assert_fails_in_one_line(run_cli("score", "--sample", stdout=full), "No space")


def test_late_input_error_preserves_old_output(old_output):
    result = run_cli("score", "-", "-o", old_output, stdin=HEADER + ROW * 300 + b'"open')
    assert_fails_in_one_line(result, "line 302")


def test_input_is_never_overwritten(old_output):
    link = old_output.with_name("link.csv")
    link.symlink_to(old_output)
    assert_fails_in_one_line(run_cli("score", old_output, "-o", link), "is the input")
    with old_output.open("ab") as appended:
        assert_fails_in_one_line(run_cli("score", old_output, stdout=appended), "is the input")


def test_replaced_output_keeps_permissions(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    assert run_cli("score", "--sample", "-o", path).returncode == 0
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("arguments", [["score", "--sample"], ["info"]])
def test_closed_pipe_exits_silently(arguments):
    write_end = open_broken_pipe()
    result = run_cli(*arguments, stdout=write_end)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("command", ["score", "evaluate", "bench"])
def test_huge_line_is_rejected_under_memory_limit(tmp_path, command):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(1 << 30)
    result = run_cli(command, path, preexec_fn=make_limit_setter(resource.RLIMIT_AS, 1 << 30))
    assert_fails_in_one_line(result, "1 MB")


def test_non_utf8_locale_preserves_text(scorer):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    (row,) = read_csv(run_cli("score", "-", stdin=HEADER + ROW, env=env).stdout)
    assert row["original"] == "Café <votes/> on budget"
    rated = run_cli("rate", row["original"], "dances", env=env)
    assert f"{float(row['pred']):.2f} out of 3".encode() in rated.stdout


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_to_standard_stream_does_not_replace_its_file(tmp_path, stream):
    (log := tmp_path / "log").write_bytes(b"earlier\n")
    with log.open("ab") as appended:
        run_cli("score", "--sample", "-m", "fast", "-o", f"/dev/{stream}", **{stream: appended})
    assert log.read_bytes().startswith(b"earlier\nid,original")


@pytest.mark.parametrize("state", ["full", "closed", "broken"])
def test_unusable_stderr_loses_no_output(tmp_path, state):
    def break_stderr():
        if state == "closed":
            os.close(2)
        else:
            os.dup2(os.open("/dev/full", os.O_WRONLY) if state == "full" else open_broken_pipe(), 2)

    output, rows = tmp_path / "out.csv", HEADER + b"no marker,x\n" + ROW
    result = run_cli("score", "-", "-m", "fast", "-o", output, stdin=rows, preexec_fn=break_stderr)
    assert result.returncode == 1
    assert [bool(row["pred"]) for row in read_csv(output.read_bytes())] == [False, True]


def open_broken_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    return write_end


@pytest.mark.parametrize("arguments", [("score", "--sample"), ("rate", "Mayor <wins/>", "naps")])
def test_closed_stdout_reports_error(arguments):
    result = run_cli(*arguments, "-m", "fast", preexec_fn=lambda: os.close(1))
    assert_fails_in_one_line(result, "standard output: it is closed")


def test_closed_stdout_allows_file_output(tmp_path):
    output = tmp_path / "out.csv"
    result = run_cli(
        "score", "--sample", "-m", "fast", "-o", output, preexec_fn=lambda: os.close(1)
    )
    assert result.returncode == 0
    assert read_csv(output.read_bytes())


def test_closed_stdin_reports_error():
    result = run_cli("score", "-", "-m", "fast", preexec_fn=lambda: os.close(0))
    assert_fails_in_one_line(result, "standard input: it is closed")


@pytest.mark.parametrize(
    ("header", "row"), [(HEADER, ROW), (b"", b'{"original": "Bank <lends/>", "edit": "dances"}\n')]
)
def test_live_pipe_row_is_scored_before_next_is_sent(header, row):
    command = [get_program_path("funny"), "score", "-", "-m", "fast", "--format", "jsonl"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(header)
        for _ in range(3):
            process.stdin.write(row)
            assert select.select([process.stdout], [], [], 60)[0]
            assert b'"edit": "dances", "pred": ' in process.stdout.readline()
        process.stdin.close()
        assert process.wait(60) == 0


def run_on_terminal(*arguments, **options):
    """Return a command's terminal output, which must fit in the terminal's buffer."""
    controller, terminal = os.openpty()
    run_cli(*arguments, stdout=terminal, stderr=terminal, **options)
    os.close(terminal)
    terminal_output = b""
    with suppress(OSError):
        while block := os.read(controller, 4096):
            terminal_output += block
    os.close(controller)
    return terminal_output.decode()


def test_progress_bar_matches_row_count(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(HEADER + ROW * 1500)
    terminal_output = run_on_terminal("score", path, "-m", "fast", "-o", tmp_path / "out.csv")
    steps = re.findall(r"(\d+)% ([\d,]+) rows", terminal_output)
    assert steps[-1] == ("100", "1,500")
    assert len(steps) > 2
    for percent, rows in steps:
        assert int(percent) == pytest.approx(int(rows.replace(",", "")) / 15, abs=2)


ESCAPE_SEQUENCE = "\x1b]0;payload\x07\x9b2J"


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "-", "-m", "fast", "--details"],
        ["score", "-", "-m", "fast", "-o", "/dev/stderr"],
        ["score", ESCAPE_SEQUENCE, "-m", "fast"],
        ["info", ESCAPE_SEQUENCE],
        ["rate", "-m", "fast", f"Bank <lends/> {ESCAPE_SEQUENCE}", "naps"],
        ["suggest", "-m", "fast", f"Bank <lends/> {ESCAPE_SEQUENCE}", "naps"],
    ],
)
def test_escape_codes_do_not_reach_terminal(arguments):
    terminal_output = run_on_terminal(
        *arguments, stdin=HEADER + f"Bank <lends/> {ESCAPE_SEQUENCE},naps\n".encode()
    )
    assert "payload" in terminal_output
    assert not set(terminal_output) & set("\x1b\x07\x9b")
