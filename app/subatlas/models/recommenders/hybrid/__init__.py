"""The default model, in two stages: EASE retrieves candidates, and a neural network ranks them.

The largest subreddits are the "head", which has dense pairwise tables. The rest are the "tail",
which has sparse ones.

Serving, in the order of execution:

    recommender       `HybridRecommender`, the entry point
    scorer            builds one user's inputs, and calls the next two modules
    candidates        the first stage: EASE scores, and the top candidates
    feature_kernels   computes each candidate's features, which `features` defines
    ranker            the second stage: the network's forward pass
    evidence          demotes the candidates that rest on a coincidence
    proxies           extends a history that has few users
    diversity         reranking by maximal marginal relevance
    attribution       each history subreddit's contribution to a result

Training, whose results are the sections in `model`:

    training          the entry point; `table_training` is the one for an overlap table
    ease, tail        the weights of the head, and of the tail
    factors           a truncated SVD that covers the tail
    name_similarity   cosines between subreddit names, and reduced text vectors
    properties        the features that depend only on the subreddit
    ranker_training   the ListNet loss, and its optimiser
    refresh           the partial retraining that `update` runs
"""

from subatlas.models.recommenders.hybrid.recommender import HybridRecommender

__all__ = ["HybridRecommender"]
