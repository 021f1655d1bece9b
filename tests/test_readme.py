import re
import shlex

import pytest

from helpers import ROOT, run_cli

NUMBER = r"\d+\.\d+|\d+(?=%)"
# Scores vary slightly between processors, because the int8 kernels differ.
SCORE_TOLERANCE, PERCENT_TOLERANCE = 0.03, 2


def read_console_samples():
    """Return each command in the README's console blocks, with its expected output."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    samples = re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    assert samples
    return [sample.split("\n", 1) for sample in samples]


@pytest.mark.parametrize("sample", read_console_samples(), ids=lambda sample: sample[0].split()[1])
def test_console_sample_matches_actual_output(sample):
    command, expected = sample
    program, *arguments = shlex.split(command)
    result = run_cli(*arguments)
    assert (program, result.returncode) == ("funny", 0), result.stderr.decode()
    actual_lines, expected_lines = result.stdout.decode().splitlines(), expected.splitlines()
    if expected_lines[-1] == "...":  # The rest of the output is omitted.
        expected_lines.pop()
        del actual_lines[len(expected_lines) :]
    actual, expected = "\n".join(actual_lines), "\n".join(expected_lines)
    assert re.sub(NUMBER, "N", actual) == re.sub(NUMBER, "N", expected), actual
    for value, shown in zip(re.findall(NUMBER, actual), re.findall(NUMBER, expected), strict=True):
        tolerance = SCORE_TOLERANCE if "." in shown else PERCENT_TOLERANCE
        assert float(value) == pytest.approx(float(shown), abs=tolerance), actual
