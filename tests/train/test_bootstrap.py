import numpy as np
import pytest
from click.testing import CliRunner

from funny_train.bootstrap import get_baseline_warning
from funny_train.cli import funny_train
from funny_train.data.dataset import get_scores


@pytest.mark.parametrize(("alpha", "expect_warning"), [(0.1, False), (1e12, True)])
def test_fit_command_warns_when_run_does_not_beat_constant(
    data_dir, tmp_path, alpha, expect_warning
):
    options = ["--set", f"alpha={alpha}", "--data", str(data_dir), "-o", str(tmp_path)]
    result = CliRunner().invoke(funny_train, ["fit", "paper-tfidf-ridge", *options])
    assert result.exit_code == 0, result.exception
    assert "rmse" in result.stdout
    assert ("no better than a constant" in result.stderr) == expect_warning


def test_baseline_warning_requires_significant_improvement(data):
    labels = get_scores(data.dev)
    scores = np.full(len(labels), labels.mean())
    scores[0] = labels[0]
    assert "95% confidence" in get_baseline_warning(scores, data.dev)
    assert "too few" in get_baseline_warning(labels[:5], data.dev[:5])
    assert get_baseline_warning(labels, data.dev) is None
