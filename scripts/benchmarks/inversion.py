"""Measure how many users' subreddit lists can be reconstructed from a published atlas.

.venv/bin/python scripts/benchmarks/inversion.py DATA PUBLISHED

Each attack reads only PUBLISHED and guesses sets of four or more subreddits. A guess is correct if
exactly one user in the private snapshot is a member of all of them.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import subatlas
from subatlas.arrays import USER_DEGREE_EXPONENT, to_binary
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.recommenders.hybrid.model import OVERLAP_SCALE, HybridHead, HybridTail
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.schema import SUBREDDIT
from subatlas.snapshot.sections import Activity, Cooccurrence

MIN_LIST_LENGTH = 4
MIN_SHARED_USER_COUNT = 5
MAX_SMALL_SUBREDDIT_USER_COUNT = 30
INTEGER_TOLERANCE = 0.25
SIMILARITY_ARRAYS = ("cosines", "candidates", "peers")
"""Subreddit-by-subreddit arrays that are computed from vectors or names, not shared-user counts."""


def iter_cliques(rows: np.ndarray, columns: np.ndarray) -> Iterator[frozenset[int]]:
    """Yield each edge with the common neighbours of its ends, where those form a clique.

    The graph has an edge from `rows[i]` to `columns[i]`, and lists each edge in both directions.
    """
    neighbours = defaultdict(set)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        neighbours[row].add(column)
    for first, first_neighbours in list(neighbours.items()):
        remaining = set(first_neighbours)
        while remaining:
            second = remaining.pop()
            vertices = (first_neighbours & neighbours[second]) | {first, second}
            if all(vertices - {vertex} <= neighbours[vertex] for vertex in vertices):
                remaining -= vertices
                yield frozenset(vertices)


def infer_lists_from_head(published: Snapshot) -> Iterator[frozenset[int]]:
    """Yield guesses from the weighted overlaps of `hybrid`'s head.

    A user with n subreddits adds a known power of n to the overlap of each pair of them. The
    overlap of a pair with one shared user therefore reveals n, and that user's pairs form a clique.
    """
    quantized_overlaps = published.open_section(HybridHead).overlaps
    norms = published.open_section(HybridTail).subreddit_norms[: len(quantized_overlaps)]
    rows, columns = quantized_overlaps.nonzero()
    # Invert the quantization, taking the midpoint of each step, and then the normalisation.
    cosines = (quantized_overlaps[rows, columns] + 0.5) / OVERLAP_SCALE
    overlaps = cosines * norms[rows] * norms[columns]
    list_lengths = overlaps.astype(float) ** (0.5 / USER_DEGREE_EXPONENT)
    single_user_mask = (
        (np.abs(list_lengths - list_lengths.round()) < INTEGER_TOLERANCE)
        & (list_lengths > MIN_LIST_LENGTH - 0.5)
        & (rows != columns)
    )
    rows = rows[single_user_mask]
    columns = columns[single_user_mask]
    list_lengths = list_lengths[single_user_mask].round()
    for length in np.unique(list_lengths):
        length_mask = list_lengths == length
        yield from iter_cliques(rows[length_mask], columns[length_mask])


def infer_lists_from_cooccurrence(published: Snapshot) -> Iterator[frozenset[int]]:
    """Yield the cliques among subreddit pairs whose co-occurrence count is 1."""
    counts = published.open_section(Cooccurrence).shared_user_counts.tocoo()
    single_user_mask = counts.data == 1
    return iter_cliques(counts.row[single_user_mask], counts.col[single_user_mask])


def infer_lists_from_vectors(published: Snapshot) -> Iterator[frozenset[int]]:
    """Yield a guess for each small subreddit, by greedy complete linkage on the SVD vectors.

    Each step adds the small subreddit whose minimum cosine to the selected ones is highest.
    """
    vectors = published.open_section(SvdModel).vectors
    user_counts = published.user_counts[: len(vectors)]
    small_indices = np.flatnonzero(user_counts <= MAX_SMALL_SUBREDDIT_USER_COUNT)
    cosines = vectors[small_indices] @ vectors[small_indices].T
    np.fill_diagonal(cosines, -1)  # Prevents a subreddit from being selected twice.
    for start_row in range(len(small_indices)):
        selected_rows = [start_row]
        while len(selected_rows) < MIN_LIST_LENGTH:
            selected_rows.append(int(cosines[selected_rows].min(axis=0).argmax()))
        yield frozenset(small_indices[selected_rows].tolist())


def report_guesses(
    label: str, guesses: Iterable[frozenset[int]], subreddit_users: csr_array
) -> None:
    """Print how many `guesses` match exactly one user, and how many distinct users they match.

    `subreddit_users` is the private membership matrix, of shape (published subreddits, users).
    """
    user_arrays = np.split(subreddit_users.indices, subreddit_users.indptr[1:-1])
    user_sets = [set(users.tolist()) for users in user_arrays]
    distinct_guesses = {guess for guess in guesses if len(guess) >= MIN_LIST_LENGTH}
    matches = [
        set.intersection(*(user_sets[index] for index in guess)) for guess in distinct_guesses
    ]
    unique_matches = [users for users in matches if len(users) == 1]
    user_count = len(set().union(*unique_matches))
    print(
        f"{label}: {len(unique_matches):,} of {len(distinct_guesses):,} guesses match exactly one "
        f"user; {user_count:,} users ({user_count / subreddit_users.shape[1]:.1%})"
    )


def report_rare_pairs(published: Snapshot, shared_user_counts: np.ndarray) -> None:
    """Print how many nonzero pairs of each pair array share under `MIN_SHARED_USER_COUNT` users.

    `shared_user_counts` has shape (published subreddits, published subreddits).
    """
    for section_name, layouts in published.layouts.items():
        for array_name, layout in layouts.items():
            if layout.axes != (SUBREDDIT, SUBREDDIT) or array_name in SIMILARITY_ARRAYS:
                continue
            if (section_name, array_name) == (HybridHead.name, "weights"):
                continue  # Dense: a regression gives every pair a weight.
            rows, columns = published.load_array(section_name, array_name).nonzero()
            rare_count = int((shared_user_counts[rows, columns] < MIN_SHARED_USER_COUNT).sum())
            print(f"{section_name}/{array_name}: {rare_count:,} of {len(rows):,} pairs are rare")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the private data directory")
    parser.add_argument("published", type=Path, help="the directory that `publish` wrote from it")
    arguments = parser.parse_args()
    private = subatlas.open(arguments.data).atlas.snapshot
    published = Snapshot(arguments.published)
    private_indices = [
        private.subreddits.find_index(name) for name in published.subreddits.all_names
    ]
    subreddit_users = to_binary(private.open_section(Activity).counts[:, private_indices]).T.tocsr()
    report_rare_pairs(published, (subreddit_users @ subreddit_users.T).toarray())
    report_guesses("hybrid.head", infer_lists_from_head(published), subreddit_users)
    report_guesses("cooccurrence", infer_lists_from_cooccurrence(published), subreddit_users)
    report_guesses("svd vectors", infer_lists_from_vectors(published), subreddit_users)


if __name__ == "__main__":
    main()
