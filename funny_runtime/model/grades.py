"""The grade scale, and the probability that a judge gives each grade."""

import math

import numpy as np

from funny_runtime.types import FloatArray

GRADES = (0, 1, 2, 3)
# The distribution in which every judge gives grade 0.
ZERO_GRADE_LOGITS = (0.0, -np.inf, -np.inf, -np.inf)

_MAX_EXPONENT = 64.0
_BISECTION_STEPS = 40


def clip_to_grade_range(scores: FloatArray) -> FloatArray:
    """Return a copy of `scores` limited to the range from the lowest to the highest grade."""
    return np.clip(scores, GRADES[0], GRADES[-1])


def compute_grade_probabilities(logits: FloatArray, target_mean: float) -> FloatArray:
    """Return the distribution with `target_mean` nearest to softmax(logits) in KL divergence.

    This is exponential tilting, solved by bisection. A model that predicts a single number
    supplies the grade distribution of its training set as `logits`.
    """
    # Python floats, unrolled: numpy's call overhead dominates on four numbers.
    odds0, odds1, odds2, odds3 = np.exp(logits - logits.max()).tolist()
    low, high = -_MAX_EXPONENT, _MAX_EXPONENT
    for _ in range(_BISECTION_STEPS):
        exponent = (low + high) / 2
        weight1 = odds1 * math.exp(exponent)
        weight2 = odds2 * math.exp(exponent * 2)
        weight3 = odds3 * math.exp(exponent * 3)
        total = sum((odds0, weight1, weight2, weight3))
        if sum((weight1, weight2 * 2, weight3 * 3)) < target_mean * total:
            low = exponent
        else:
            high = exponent
    probabilities: FloatArray = np.array((odds0, weight1, weight2, weight3)) / total
    return probabilities
