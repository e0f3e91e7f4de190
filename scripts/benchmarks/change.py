"""Measure the false positives of `drift` and of `axis --every` on data with shuffled dates.

Usage: change.py DATA_DIRECTORY LEFT RIGHT [SHUFFLE_COUNT]

Each shuffle assigns the posts of the current snapshot to two periods at random, so nothing changes
between them. Shuffling posts keeps most users in both periods, and shuffling users keeps none.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import subatlas
from subatlas.arrays import get_entry_rows
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import AxisScoresRequest
from subatlas.snapshot.sections import Activity
from subatlas.studies.change import axis_scores
from subatlas.studies.change.audiences import SegmentAudiences, compute_centred_vectors
from subatlas.studies.change.fixed_axis import fit_axis
from subatlas.studies.change.jackknife import assign_groups
from subatlas.studies.change.mean_shift import measure_mean_shift
from subatlas.studies.periods import compute_fdr_mask


def split_posts(
    counts: csr_array, unit: str, fraction: float, rng: np.random.Generator
) -> list[csr_array]:
    """Return a random `fraction` of the posts or users in `counts`, and the rest."""
    first = counts.copy()
    if unit == "posts":
        first.data = rng.binomial(counts.data, fraction)
    else:
        first.data = counts.data * (rng.random(counts.shape[0]) < fraction)[get_entry_rows(counts)]
    return [first, csr_array(counts - first)]


def compute_p_values(atlas: Atlas, periods: list[csr_array]) -> list[float]:
    """Return the p-value of each subreddit's drift between the two `periods`."""
    vectors = compute_centred_vectors(atlas)
    before, after = (
        SegmentAudiences(counts, vectors, atlas.visibility.absent_mask) for counts in periods
    )
    return [
        measure_mean_shift(row, before, after).p_value
        for row in np.flatnonzero(before.embedded_mask & after.embedded_mask).tolist()
    ]


def main(directory: str, left: str, right: str, shuffle_count: str = "100") -> None:
    atlas = subatlas.open(Path(directory)).atlas
    counts = atlas.snapshot.open_section(Activity).counts
    request = AxisScoresRequest.from_parameters(left=left, right=right)
    powers = axis_scores.build_score_powers(atlas, fit_axis(atlas, request).z_scores, request)
    groups = assign_groups(counts.shape[0])
    rng = np.random.default_rng(0)
    for unit, fraction in product(("posts", "users"), (0.5, 0.1)):
        p_values = []
        drifted_counts = []
        covered = []
        for _ in range(int(shuffle_count)):
            periods = split_posts(counts, unit, fraction, rng)
            shuffle_p_values = compute_p_values(atlas, periods)
            p_values += shuffle_p_values
            drifted_counts.append(compute_fdr_mask(np.array(shuffle_p_values)).sum())
            before, after = (
                axis_scores.estimate_segment(groups[rows], sums).statistics
                for rows, sums in (axis_scores.sum_by_user(part, powers, 1) for part in periods)
            )
            changes = [after[name].subtract(before[name]) for name in before]
            covered.append([abs(change.value) <= change.compute_margin() for change in changes])
        coverage = dict(zip(before, np.mean(covered, axis=0).round(2).tolist(), strict=True))
        print(
            f"{fraction:.0%} of {unit}: {len(p_values):,} tests, "
            f"{np.mean(np.less(p_values, 0.05)):.1%} with p < 0.05, {sum(drifted_counts)} drifted "
            f"in {np.count_nonzero(drifted_counts)} of {shuffle_count} shuffles. "
            f"Intervals of change that contain 0: {coverage}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
