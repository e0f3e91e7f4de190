"""Measure the current snapshot's adult flags against Reddit's own `over18` labels.

.venv/bin/python scripts/benchmarks/adult.py DATA LABELS
"""

import argparse
import csv
from pathlib import Path

from subatlas.models.safety import SafetyFlags
from subatlas.pipeline.migration import open_snapshot
from subatlas.snapshot.repository import SnapshotRepository


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory, built without the labels")
    parser.add_argument("labels", type=Path, help="CSV with subreddit and over18 (True or False)")
    parser.add_argument(
        "--min-users", type=int, default=10, help="ignore subreddits with fewer users"
    )
    arguments = parser.parse_args()

    snapshot = open_snapshot(SnapshotRepository(arguments.data).get_current())
    flags = snapshot.open_section(SafetyFlags)
    crude_only_mask = flags.crude_mask & ~flags.adult_mask

    indices_by_label: dict[bool, list[int]] = {True: [], False: []}
    with arguments.labels.open(newline="") as labels_file:
        for record in csv.DictReader(labels_file):
            index = snapshot.subreddits.find_index(record["subreddit"])
            if index is not None and snapshot.user_counts[index] >= arguments.min_users:
                indices_by_label[record["over18"].lower() == "true"].append(index)

    for metric, is_adult in (("recall", True), ("false positive rate", False)):
        indices = indices_by_label[is_adult]
        flagged_count = flags.adult_mask[indices].sum()
        rate = flagged_count / max(len(indices), 1)
        print(
            f"{metric:<22}{rate:6.1%}  ({flagged_count:,} of {len(indices):,}), "
            f"and {crude_only_mask[indices].sum():,} more are hidden for a crude name"
        )


if __name__ == "__main__":
    main()
