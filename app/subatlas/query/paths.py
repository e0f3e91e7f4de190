"""Shortest paths between users and subreddits, under the rules of `Visibility`."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import get_row_columns
from subatlas.errors import BadQuestion, UnknownName
from subatlas.graph.paths import EdgeBlock, find_shortest_path
from subatlas.models.embeddings.sparse_rows import select_top_entries
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.recommenders.knn import KnnModel
from subatlas.query import graph_responses
from subatlas.query.embeddings import EmbeddingService
from subatlas.query.graph_requests import PathRequest
from subatlas.query.lookup import NameLookup
from subatlas.query.requests import ListOptions
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity, Replies
from subatlas_loaders.common.names import parse_link

NEIGHBOUR_COUNT = 10
"""Two subreddits are adjacent if either is among this many nearest neighbours of the other."""


class Node(NamedTuple):
    """A user or a subreddit."""

    is_user: bool
    row: int


class PathService:
    """Chooses the graph from the kinds of a path's ends, and searches it."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        lookup: NameLookup,
        embeddings: EmbeddingService,
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup
        self._embeddings = embeddings

    def find_path(self, request: PathRequest) -> graph_responses.PathResponse:
        """Return a shortest path that passes through no forgotten user and no hidden subreddit."""
        ends = [
            self._resolve_node(name, request.include_adult)
            for name in (request.source, request.target)
        ]
        options = ListOptions(
            include_adult=request.include_adult, include_sensitive=request.include_sensitive
        )
        path = self._search_graph(ends[0], ends[1], options)
        source, target = (self._build_result(node)["node"] for node in ends)
        return graph_responses.PathResponse(
            source=source,
            target=target,
            snapshot=self._snapshot.manifest.id,
            length=len(path) - 1 if path else None,
            results=list(map(self._build_result, path)),
        )

    def _resolve_node(self, name: str, include_adult: bool) -> Node:
        """Return the node `name`. Without `u/` or `r/`, it must match only one kind."""
        text = name.strip().lower().removeprefix("/")
        link = parse_link(name)
        if text.startswith("u/") or (link and not link.is_subreddit):
            return Node(True, self._lookup.resolve_user(link.name if link else name))
        if not (text.startswith("r/") or link or self._visibility.is_public):
            user_row = self._snapshot.users.find_index(name)
            if user_row is not None and name not in self._visibility.forgotten_users:
                if self._lookup.find_subreddit(name) is not None:
                    raise BadQuestion(f"{name!r} is both a user and a subreddit. Add u/ or r/.")
                return Node(True, user_row)
            if self._lookup.find_subreddit(name) is None:
                error = self._lookup.create_unknown_subreddit_error(name, include_adult)
                raise UnknownName(f"{error} No user has that name either.", error.suggestions)
        return Node(False, self._lookup.resolve_subreddit(name, include_adult))

    def _search_graph(self, source: Node, target: Node, options: ListOptions) -> list[Node]:
        """Return the path. Its graph numbers any users first, and then any subreddits."""
        ends = (source, target)
        if source.is_user and target.is_user:
            user_count = len(self._snapshot.users)
            blocks = [EdgeBlock.from_matrix(self._snapshot.open_section(Replies).counts)]
            blocked_nodes = np.zeros(0, np.intp)
        else:
            query_rows = [end.row for end in ends if not end.is_user]
            if source.is_user or target.is_user:
                user_count = len(self._snapshot.users)
                blocks = self._mixed_blocks
                user_row = source.row if source.is_user else target.row
                user_subreddits = self._snapshot.open_section(Activity).counts
                query_rows += get_row_columns(user_subreddits, user_row).tolist()
            else:
                for row in query_rows:
                    self._embeddings.get_embedding("svd").check_embedded(row)
                user_count = 0
                blocks = [self._neighbour_block]
            hidden_mask = self._visibility.compute_list_hidden_mask(options, query_rows)
            subreddit_count = len(hidden_mask) if user_count else len(blocks[0].indptr) - 1
            blocked_nodes = np.flatnonzero(hidden_mask[:subreddit_count]) + user_count

        end_numbers = [end.row if end.is_user else end.row + user_count for end in ends]
        # Only the users on a path are checked, since hashing every name would take seconds.
        while True:
            numbers = find_shortest_path(blocks, end_numbers[0], end_numbers[1], blocked_nodes)
            forgotten_rows = [
                number
                for number in numbers[1:-1]
                if number < user_count
                and self._snapshot.users.get_name(number) in self._visibility.forgotten_users
            ]
            if not forgotten_rows:
                return [
                    Node(True, number) if number < user_count else Node(False, number - user_count)
                    for number in numbers
                ]
            blocked_nodes = np.append(blocked_nodes, forgotten_rows)

    def _build_result(self, node: Node) -> graph_responses.PathResult:
        if node.is_user:
            name = self._snapshot.users.get_name(node.row)
            return {"node": f"u/{name}", "user": name}
        (result,) = self._visibility.build_results(np.array([node.row]))
        return {"node": f"r/{result['subreddit']}", **result}  # type: ignore[typeddict-item]

    @cached_property
    def _mixed_blocks(self) -> list[EdgeBlock]:
        """The memberships in both directions, and the replies if there are any."""
        snapshot = self._snapshot
        user_count = len(snapshot.users)
        user_subreddits = snapshot.open_section(Activity).counts
        if snapshot.has_section(KnnModel):
            subreddit_users = snapshot.open_section(KnnModel).subreddit_users
        else:
            subreddit_users = user_subreddits.T.tocsr()
        blocks = [
            EdgeBlock.from_matrix(user_subreddits, first_target=user_count),
            EdgeBlock.from_matrix(subreddit_users, first_source=user_count),
        ]
        if snapshot.has_section(Replies):  # First, so that a tie goes to the more specific edge.
            blocks.insert(0, EdgeBlock.from_matrix(snapshot.open_section(Replies).counts))
        return blocks

    @cached_property
    def _neighbour_block(self) -> EdgeBlock:
        scores = self._snapshot.open_section(SvdModel).neighbour_scores
        entries, indptr = select_top_entries(scores.data, scores.indptr, NEIGHBOUR_COUNT)
        nearest = csr_array((scores.data[entries], scores.indices[entries], indptr), scores.shape)
        return EdgeBlock.from_matrix(csr_array(nearest + nearest.T))
