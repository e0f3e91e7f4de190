"""Ranks users by a score that is computed on the replies of one subreddit or period."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Indices, select_top_k
from subatlas.errors import Unsupported
from subatlas.graph.backend import choose_sources
from subatlas.graph.embedded import EmbeddedBackend
from subatlas.query.atlas import Atlas
from subatlas.query.graph_requests import SubgraphRankingRequest
from subatlas.query.graph_responses import UserRankingResponse
from subatlas.studies.replies import open_replies
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.common.period import Period


def rank_users_in_subgraph(atlas: Atlas, request: SubgraphRankingRequest) -> UserRankingResponse:
    """Rank the users who wrote or received a reply in `request.subreddit` and its period.

    `request.community` filters the result, and does not change the scores. Raises `Unsupported` if
    there is no such reply.
    """
    atlas.visibility.check_private()
    snapshot = atlas.snapshot
    subreddit = None
    if request.subreddit is not None:
        subreddit = snapshot.subreddits.get_name(atlas.lookup.resolve_subreddit(request.subreddit))
    member_keys = None
    if request.community is not None:
        member_rows = atlas.user_communities.get_members(request.algorithm, request.community)
        member_keys = {name.lower() for name in snapshot.users.get_names(member_rows)}
    period = Period(request.since, request.until)
    with open_replies(atlas, subreddit, period if period.is_bounded else None) as reader:
        pairs = pl.concat(
            batch.select("user_row", "user_row_parent") for batch in reader.iter_batches()
        )
    if pairs.is_empty():
        clauses = [
            f"in r/{subreddit}" if subreddit else "",
            str(period) if period.is_bounded else "",
        ]
        raise Unsupported(
            f"The store has no replies between users {' '.join(filter(None, clauses))}."
        )

    user_rows, reply_counts = _build_reply_matrix(pairs.to_numpy(), len(reader.users))
    user_names = reader.users.get_names(user_rows)
    graph = InteractionGraph(user_names, [], csr_array((len(user_names), 0)), reply_counts)
    settings = atlas.settings.apply_recorded_settings(snapshot.manifest.settings)
    sources = choose_sources(
        graph, np.random.default_rng(settings.seed), settings.centrality_samples
    )
    backend = EmbeddedBackend(settings.seed)
    backend.load_graph(graph)
    scores: NDArray[Any] = backend.compute_centrality(request.sort, sources)

    candidates = np.arange(len(user_names))
    if member_keys is not None:
        candidates = np.flatnonzero([name.lower() in member_keys for name in user_names])
    top_indices = select_top_k(scores[candidates], request.offset + request.k, threshold=-np.inf)
    is_sampled = sources is not None and len(sources) < len(user_names)
    return UserRankingResponse(
        sort=request.sort,
        snapshot=snapshot.manifest.id,
        stale=False,
        estimated=bool(backend.approximations)
        or (is_sampled and request.sort in ("closeness", "betweenness")),
        results=[
            {"user": user_names[index], "score": scores.item(index)}
            for index in candidates[top_indices[request.offset :]].tolist()
        ],
    )


def _build_reply_matrix(pairs: Indices, user_count: int) -> tuple[Indices, csr_array]:
    """Return the users in `pairs`, of shape (reply_count, 2), and their symmetric reply counts."""
    user_mask = np.zeros(user_count, bool)
    user_mask[pairs] = True
    authors, parents = (user_mask.cumsum(dtype=np.int32) - 1)[pairs].T
    user_rows = np.flatnonzero(user_mask)
    counts = csr_array((np.ones(len(pairs), np.int32), (authors, parents)), (len(user_rows),) * 2)
    return user_rows, csr_array(counts + counts.T)
