"""Nonparametric estimates and tests for paired differences."""

import numpy as np
from numpy.typing import NDArray

TAIL_PROBABILITY = 0.025
"""The probability in each tail of a 95% confidence interval."""
MAX_EXACT_SAMPLE_SIZE = 200
"""For a larger sample, the signed-rank distribution is approximated by a normal distribution."""


def estimate_hodges_lehmann(
    differences: NDArray[np.float64],
) -> tuple[float, tuple[float, float] | None]:
    """Return the Hodges-Lehmann estimate of the centre of `differences`, and its 95% interval.

    The estimate is the median of the Walsh averages (d[i] + d[j]) / 2 for i <= j. The interval is
    None for fewer than six differences.
    """
    walsh_averages = np.concatenate(
        [(difference + differences[index:]) / 2 for index, difference in enumerate(differences)]
    )
    walsh_averages.sort()
    estimate = float(np.median(walsh_averages))
    # The interval runs from the k-th lowest average to the k-th highest.
    k = _compute_signed_rank_quantile(len(differences))
    if not k:
        return estimate, None
    return estimate, (float(walsh_averages[k - 1]), float(walsh_averages[-k]))


def compute_wilcoxon_p_value(differences: NDArray[np.float64]) -> float:
    """Return the two-sided p-value of the Wilcoxon signed-rank test on the non-zero `differences`.

    It is 1 if fewer than two are non-zero.
    """
    from scipy.stats import wilcoxon

    nonzero_differences = differences[differences != 0]
    return float(wilcoxon(nonzero_differences).pvalue) if len(nonzero_differences) > 1 else 1.0


def _compute_signed_rank_quantile(sample_size: int) -> int:
    """Return the lowest sum of positive ranks whose null CDF reaches `TAIL_PROBABILITY`."""
    from scipy.stats import norm

    max_rank_sum = sample_size * (sample_size + 1) // 2
    if sample_size > MAX_EXACT_SAMPLE_SIZE:
        mean = max_rank_sum / 2
        variance = max_rank_sum * (2 * sample_size + 1) / 12  # n (n + 1) (2n + 1) / 24
        return round(float(norm.ppf(TAIL_PROBABILITY, mean, np.sqrt(variance))))
    # Under the null hypothesis each rank is added to the sum with probability 1/2. Convolve the
    # distribution with one rank at a time. `np.roll` wraps only zeros around.
    probabilities = np.zeros(max_rank_sum + 1)
    probabilities[0] = 1
    for rank in range(1, sample_size + 1):
        probabilities = (probabilities + np.roll(probabilities, rank)) / 2
    return int(probabilities.cumsum().searchsorted(TAIL_PROBABILITY))
