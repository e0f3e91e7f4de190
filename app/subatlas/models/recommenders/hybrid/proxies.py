"""Query expansion for a history whose own users are too few to give a whole list.

A *proxy* is a result that shares users with such a history, and has a similar meaning. The proxies
lead the list, and join the history for the rest of it.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import NO_INDEX, Floats, Indices, Ints
from subatlas.kernels import kernel
from subatlas.models.popularity import MAX_POPULAR_COUNT
from subatlas.models.recommenders.base import Ranking, RankingQuery
from subatlas.models.recommenders.hybrid.feature_kernels import compute_text_cosine

SPARSE_HISTORY_USER_COUNT = 50
"""A history needs proxies if its subreddits have fewer users than this in total."""
PROXY_POOL_SIZE = 20
"""The proxies are selected from this many results."""
MIN_PROXY_COSINE = 0.3
MAX_PROXY_COUNT = 4
EXTENDED_POOL_SIZE = 150
MIN_EXTENDED_COSINE = 0.14
"""A result of the extended history needs this text cosine to the original, unless it is popular."""


def needs_proxies(history: Ints, user_counts: Ints) -> bool:
    """Return whether the subreddits of `history` have too few users."""
    if len(history) >= SPARSE_HISTORY_USER_COUNT:
        return False
    return sum(user_counts.take(history).tolist()) < SPARSE_HISTORY_USER_COUNT


def rank_with_proxies(
    query: RankingQuery,
    rank_candidates: Callable[[RankingQuery], Ranking],
    text_vectors: NDArray[np.int8],
) -> Ranking:
    """Return the proxies of `query`, followed by `rank_candidates` of the extended history.

    A result that is due to a proxy gets the proxy's own reason.
    """
    first_ranking = rank_candidates(query._replace(k=PROXY_POOL_SIZE))
    cosines = compute_max_cosines(text_vectors, query.subreddits, first_ranking.subreddits)
    positions = np.flatnonzero(cosines >= MIN_PROXY_COSINE)[:MAX_PROXY_COUNT]
    if not len(positions):
        return rank_candidates(query)
    proxies = Ranking._make(array[positions] for array in first_ranking)
    subreddits = np.append(query.subreddits, proxies.subreddits).astype(np.int32)
    counts = np.append(query.counts, np.full(len(positions), query.counts.mean()))
    order = subreddits.argsort()
    extended_query = query._replace(
        subreddits=subreddits[order], counts=counts[order], k=max(query.k, EXTENDED_POOL_SIZE)
    )
    others = rank_candidates(extended_query)
    # One wrong proxy must not lead the whole list to its own topic.
    cosines = compute_max_cosines(text_vectors, query.subreddits, others.subreddits)
    retained_mask = (cosines >= MIN_EXTENDED_COSINE) | (others.subreddits < MAX_POPULAR_COUNT)
    others = Ranking._make(array[retained_mask] for array in others)

    reasons = np.full_like(others.reasons, NO_INDEX)
    reasons[:, 0] = others.reasons[:, 0]
    for proxy, reason in zip(proxies.subreddits, proxies.reasons[:, 0], strict=True):
        reasons[reasons == proxy] = reason
    # Rescale the scores to continue from those of the proxies.
    scale = min(proxies.scores[-1] / others.scores.max(initial=1e-9), 1)
    scores = (others.scores * scale).clip(max=proxies.scores[-1])
    ranking = proxies.concatenate_with(Ranking(others.subreddits, scores, reasons))
    return Ranking._make(array[: query.k] for array in ranking)


@kernel
def compute_max_cosines(vectors: NDArray[np.int8], history: Ints, candidates: Indices) -> Floats:
    """Return the highest text cosine of each of `candidates` to a subreddit of `history`."""
    cosines = np.zeros(len(candidates), np.float32)
    for index, candidate in enumerate(candidates):
        for subreddit in history:
            cosine = compute_text_cosine(vectors, subreddit, candidate)
            cosines[index] = max(cosines[index], cosine)
    return cosines
