"""Measure the current snapshot's topic search and neighbours against lists curated on Reddit.

.venv/bin/python scripts/benchmarks/topics.py DATA CATEGORIES RELATED [PHRASES…]
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from subatlas.arrays import get_row_slice, select_top_k
from subatlas.models.embeddings.svd import SvdModel
from subatlas.query.atlas import Atlas
from subatlas.query.requests import TopicRequest
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository

LIST_LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
MIN_LINK_COUNT = 3
SMALL_SUBREDDIT_USER_COUNT = 50


def read_groups(csv_path: Path, key_column: str, value_column: str) -> dict[str, list[str]]:
    """Return the values of `value_column`, grouped by the value of `key_column`."""
    groups = defaultdict(list)
    with csv_path.open(newline="", encoding="utf-8") as csv_file:
        for record in csv.DictReader(csv_file):
            groups[record[key_column]].append(record[value_column])
    return groups


def find_known_indices(snapshot: Snapshot, names: list[str]) -> set[int]:
    return {index for index in map(snapshot.subreddits.find_index, names) if index is not None}


def report_topic_search(
    atlas: Atlas, title: str, names_by_query: dict[str, list[str]], include_hidden: bool
) -> None:
    """Print MRR over the queries that have a subreddit with at least `min_audience` users."""
    snapshot = atlas.snapshot
    reciprocal_ranks = []
    for query, names in names_by_query.items():
        known_indices = find_known_indices(snapshot, names)
        relevant = {index for index in known_indices if not atlas.visibility.small_mask[index]}
        if not query or not relevant:
            continue
        request = TopicRequest(
            q=query, k=LIST_LENGTH, include_adult=include_hidden, include_sensitive=include_hidden
        )
        results = atlas.search_topic(request)["results"]
        hits = [
            snapshot.subreddits.find_index(result["subreddit"]) in relevant for result in results
        ]
        reciprocal_ranks.append(1 / (hits.index(True) + 1) if any(hits) else 0)
    print(
        f"topic search, {title}, MRR@{LIST_LENGTH}: {np.mean(reciprocal_ranks):.3f} "
        f"({len(reciprocal_ranks):,} queries)"
    )


def report_neighbours(snapshot: Snapshot, related_path: Path) -> None:
    """Print nDCG over the subreddits with at least `MIN_LINK_COUNT` links to ones with a vector."""
    neighbours = snapshot.open_section(SvdModel).neighbour_scores
    vector_count = neighbours.shape[0]
    ndcg_by_index = {}
    for name, linked_names in read_groups(related_path, "subreddit", "related").items():
        index = snapshot.subreddits.find_index(name)
        linked_indices = find_known_indices(snapshot, linked_names)
        relevant = [other for other in linked_indices if other < vector_count and other != index]
        if index is None or index >= vector_count or len(relevant) < MIN_LINK_COUNT:
            continue
        row_slice = get_row_slice(neighbours, index)
        top_indices = neighbours.indices[row_slice][
            select_top_k(neighbours.data[row_slice], LIST_LENGTH)
        ]
        dcg = DISCOUNTS[: len(top_indices)] @ np.isin(top_indices, relevant)
        ndcg_by_index[index] = dcg / DISCOUNTS[: len(relevant)].sum()

    ndcgs_by_group = {
        "all": list(ndcg_by_index.values()),
        f"under {SMALL_SUBREDDIT_USER_COUNT} users": [
            ndcg
            for index, ndcg in ndcg_by_index.items()
            if snapshot.user_counts[index] < SMALL_SUBREDDIT_USER_COUNT
        ],
    }
    for group, ndcgs in ndcgs_by_group.items():
        print(
            f"neighbours, nDCG@{LIST_LENGTH}, {group}: {np.mean(ndcgs):.3f} "
            f"({len(ndcgs):,} subreddits)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory, with or without descriptions")
    parser.add_argument("categories", type=Path, help="CSV with topic and subreddit")
    parser.add_argument("related", type=Path, help="CSV with subreddit and related")
    parser.add_argument(
        "phrases", type=Path, nargs="*", help="CSVs with query and space-separated subreddits"
    )
    arguments = parser.parse_args()

    atlas = Atlas(SnapshotRepository(arguments.data).get_current())
    categories = read_groups(arguments.categories, "topic", "subreddit")
    report_topic_search(atlas, "category names", categories, include_hidden=True)
    for path in arguments.phrases:
        groups = read_groups(path, "query", "subreddits")
        names_by_query = {query: " ".join(names).split() for query, names in groups.items()}
        report_topic_search(atlas, path.name, names_by_query, include_hidden=False)
    report_neighbours(atlas.snapshot, arguments.related)


if __name__ == "__main__":
    main()
