import numpy as np
import pytest

from funny_runtime.model.grades import compute_grade_probabilities


@pytest.mark.parametrize("score", [0, 0.3, 1.5, 3])
def test_grade_probabilities_have_target_mean(score):
    probabilities = compute_grade_probabilities(np.log([0.4, 0.3, 0.2, 0.1]), score)
    assert (probabilities.sum(), probabilities @ [0, 1, 2, 3]) == pytest.approx(
        (1, score), abs=1e-6
    )


def test_grade_probabilities_are_unchanged_when_mean_matches():
    assert compute_grade_probabilities(np.log([0.4, 0.3, 0.2, 0.1]), 1) == pytest.approx(
        [0.4, 0.3, 0.2, 0.1]
    )
