"""The `comments` section: one row for each comment, with its scores in the reply forest."""

import networkx as nx
import numpy as np
import pytest

from subatlas.arrays import NO_INDEX
from subatlas.errors import Unsupported
from subatlas.graph.forest import compute_forest_scores
from subatlas.snapshot.sections import MISSING_SCORE, Comments
from tests.support.factories import build_test_atlas, make_comment_line

THREAD_LINES = [
    make_comment_line("a", "ada", score=-1),
    make_comment_line("b", "[deleted]", "a", score=None),
    make_comment_line("c", "AutoModerator", "b", day=1),
    make_comment_line("d", "bob", "missing", created_utc=None),
    make_comment_line("e", "bob", "e"),
    make_comment_line("f", "ada", "g"),
    make_comment_line("g", "bob", "f"),
    make_comment_line("h", "ada", subreddit="u_ada"),
]


@pytest.mark.parametrize("lines", [THREAD_LINES, THREAD_LINES[::-1]], ids=["forward", "backward"])
def test_comment_rows_are_sorted_by_id(tmp_path, lines):
    comments = build_test_atlas(tmp_path, "".join(lines)).snapshot.open_section(Comments)
    assert comments.id.tolist() == [f"t1_{letter}".encode() for letter in "abcdefg"]
    assert comments.parent.tolist() == [NO_INDEX, 0, 1, NO_INDEX, NO_INDEX, 6, 5]
    assert comments.author.tolist() == [0, NO_INDEX, NO_INDEX, 1, 1, 0, 1]
    assert comments.degree.tolist() == [1, 2, 1, 0, 0, 1, 1]
    assert comments.score[:3].tolist() == [-1, MISSING_SCORE, 1]
    assert comments.created_utc[2:4].tolist() == [1_672_617_600, 0]


@pytest.mark.parametrize(
    "parent_rows",
    [
        [NO_INDEX],
        [NO_INDEX, *range(300)],
        [NO_INDEX, *[0] * 300, NO_INDEX],
        [1, 0, 3, 4, 2, 2],
        [max(NO_INDEX, row) for row in np.random.default_rng(0).integers(-200, np.arange(1000))],
    ],
    ids=["single", "chain", "star", "cycles", "forest"],
)
def test_forest_scores_match_networkx(parent_rows):
    graph = nx.empty_graph(len(parent_rows))
    graph.add_edges_from(
        (row, parent_row) for row, parent_row in enumerate(parent_rows) if parent_row != NO_INDEX
    )
    expected = nx.pagerank(graph, tol=1e-14, max_iter=1000)
    degrees, pageranks = compute_forest_scores(np.array(parent_rows, np.int32))
    assert degrees.tolist() == [degree for _, degree in graph.degree]
    assert pageranks == pytest.approx([*expected.values()], rel=1e-4)


def test_count_table_has_no_comments_section(two_clusters_atlas):
    with pytest.raises(Unsupported, match="count table"):
        two_clusters_atlas.snapshot.open_section(Comments)


def test_oversized_id_does_not_widen_id_array(tmp_path):
    atlas = build_test_atlas(
        tmp_path, make_comment_line("a", "ada") + make_comment_line("z" * 20_000, "bob", "a")
    )
    ids = atlas.snapshot.open_section(Comments).id
    assert (ids.tolist(), ids.itemsize) == ([b"t1_a"], 4)
