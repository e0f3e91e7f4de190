"""Score the estimated neighbours of subreddits that are too small for a vector.

.venv/bin/python scripts/benchmarks/small_neighbours.py DATA RELATED

A subreddit's correct neighbours are the embedded ones that RELATED links it to. One that gets an
error scores 0. DATA must be built with a text encoder.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from subatlas.errors import Unsupported
from subatlas.query.atlas import Atlas
from subatlas.query.requests import SimilarSubredditsRequest
from subatlas.snapshot.repository import SnapshotRepository

LIST_LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


def read_small_links(atlas: Atlas, related_path: Path) -> dict[str, set[str]]:
    """Return the embedded subreddits that each unembedded one links to, by name."""
    subreddits = atlas.snapshot.subreddits
    embedded_count = len(atlas.embeddings.get_embedding("svd").embedded_subreddits)
    links: dict[str, set[str]] = {}
    for names in pd.read_csv(related_path, dtype=str, na_filter=False).itertuples(index=False):
        source, target = map(subreddits.find_index, names)
        if source is not None and target is not None and target < embedded_count <= source:
            links.setdefault(subreddits.get_name(source), set()).add(subreddits.get_name(target))
    return links


def list_neighbours(atlas: Atlas, name: str) -> list[str]:
    """Return the names of the first neighbours of `name`, or none if the query is refused."""
    request = SimilarSubredditsRequest(
        subreddit=name, k=LIST_LENGTH, include_adult=True, include_sensitive=True
    )
    try:
        return [result["subreddit"] for result in atlas.find_similar_subreddits(request)["results"]]
    except Unsupported:
        return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory with a built snapshot")
    parser.add_argument("related", type=Path, help="CSV with subreddit and related")
    arguments = parser.parse_args()
    atlas = Atlas(SnapshotRepository(arguments.data).get_current())
    links = read_small_links(atlas, arguments.related)
    for label, is_public in (("text and users", False), ("text alone", True)):
        # Only this flag is set, since a public atlas would also treat the subreddits as absent.
        atlas.visibility.is_public = is_public
        lists = [list_neighbours(atlas, name) for name in links]
        ndcgs = [
            DISCOUNTS[: len(names)] @ np.isin(names, list(linked)) / DISCOUNTS[: len(linked)].sum()
            for names, linked in zip(lists, links.values(), strict=True)
        ]
        print(
            f"{label}: nDCG@{LIST_LENGTH} {np.mean(ndcgs):.3f} on {len(links):,} subreddits, of "
            f"which {sum(map(bool, lists)):,} have a list"
        )


if __name__ == "__main__":
    main()
