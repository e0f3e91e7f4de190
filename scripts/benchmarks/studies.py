"""Measure clusters against labelled categories, and axis intervals on two disjoint sets of users.

.venv/bin/python scripts/benchmarks/studies.py ACTIVITY CATEGORIES LEFT:RIGHT...
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

import subatlas

RESAMPLE_COUNT = 20
EXPANSION_PAIR_COUNT = 10


def build_from_activity(activity: pd.DataFrame, data_directory: Path, only: str) -> subatlas.Local:
    """Ingest `activity` into `data_directory`, and build the step `only` with what it requires."""
    subatlas.ingest(activity, data_directory, progress=False)
    return subatlas.build(data_directory, only=only, progress=False)


def report_clusters(client: subatlas.Local, categories_path: Path) -> None:
    """Print the adjusted mutual information between the map's clusters and the categories."""
    labels = pd.read_csv(categories_path, keep_default_na=False)
    # A subreddit that is listed in several categories gets the first.
    category_by_name = labels["category"].groupby(labels["subreddit"].str.lower()).first()
    points = client.map()
    categories = points["subreddit"].str.lower().map(category_by_name)
    labelled_points = points.assign(category=categories).dropna()
    mutual_information = adjusted_mutual_info_score(
        labelled_points["category"], labelled_points["cluster"]
    )
    cluster_fractions = points["cluster"].value_counts(normalize=True)
    print(
        f"{len(cluster_fractions)} clusters, the largest with {cluster_fractions.max():.1%} of the "
        f"map. Adjusted mutual information {mutual_information:.3f} "
        f"({len(labelled_points):,} subreddits)"
    )


def report_axis_coverage(halves: list[subatlas.Local], left: str, right: str, expand: int) -> None:
    """Print how often the two `halves` agree on a subreddit's `z` within their 90% intervals."""
    start_time = time.perf_counter()
    first, second = (
        half.axis(left, right, expand=expand, resamples=RESAMPLE_COUNT).set_index("subreddit")
        for half in halves
    )
    mean_seconds = (time.perf_counter() - start_time) / len(halves)
    expanded_count = sum(len(scores.attrs["pairs"]) > 1 for scores in (first, second))
    first, second = first.align(second, "inner", axis=0)
    first_margins = first["high"] - first["z"]
    second_margins = second["high"] - second["z"]
    # The margin of a difference of independent estimates is the root sum of squares of theirs.
    relative_errors = (first["z"] - second["z"]).abs() / np.hypot(first_margins, second_margins)
    print(
        f"{left} to {right}, expand {expand}, used in {expanded_count} of 2 halves: "
        f"{(relative_errors <= 1).mean():.0%} of differences within the intervals, "
        f"median margin {first_margins.median():.2f}, halves correlate at "
        f"{first['z'].corr(second['z']):.2f} ({len(first):,} subreddits, {mean_seconds:.1f} s)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("activity", type=Path, help="CSV with author, subreddit and count")
    parser.add_argument("categories", type=Path, help="CSV with subreddit and category")
    parser.add_argument("axes", nargs="*", metavar="LEFT:RIGHT", help="an axis's two subreddits")
    arguments = parser.parse_args()
    activity = pd.read_csv(arguments.activity, dtype={"author": str}, keep_default_na=False)
    user_indices, user_names = pd.factorize(activity["author"])
    row_halves = (np.random.default_rng(0).permutation(len(user_names)) % 2)[user_indices]
    with TemporaryDirectory() as scratch_name:
        client = build_from_activity(activity, Path(scratch_name, "all"), "map")
        report_clusters(client, arguments.categories)
        halves = [
            build_from_activity(activity[row_halves == half], Path(scratch_name, str(half)), "svd")
            for half in (0, 1)
        ]
        for axis in arguments.axes:
            left, right = axis.split(":")
            for expand in (0, EXPANSION_PAIR_COUNT):
                report_axis_coverage(halves, left, right, expand)


if __name__ == "__main__":
    main()
