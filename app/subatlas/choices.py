"""The names and limits that every interface shares. It imports no library, so `--help` is fast."""

from typing import Literal, get_args

BackendName = Literal["embedded", "tigergraph"]
"""The graph back ends."""
DatasetName = Literal["reddit-2016"]
"""The data sets of `demo --dataset`."""
CentralityName = Literal["degree", "pagerank", "closeness", "betweenness", "eigenvector"]
"""The scores by which users are ranked."""
CommunityAlgorithm = Literal["louvain", "lpa"]
"""The algorithms that find communities of users."""
EventType = Literal["join", "visit", "leave", "dismiss"]
"""What a user did with a subreddit."""
PostKind = Literal["comments", "submissions"]
"""The values of `--kind`."""
ModelName = Literal["hybrid", "popularity", "jaccard", "knn", "network"]
"""The recommenders. Each is a module of `models.recommenders`."""
MethodName = Literal["svd", "explicit", "pca", "glove"]
"""The methods that compute subreddit vectors."""

STEP_NAMES: tuple[str, ...] = (
    *get_args(ModelName),
    *get_args(MethodName),
    *("replies", "users", "cooccurrence", "comments", "text", "encoder", "topics", "map"),
)
"""The values of `--skip` and `--only`. A test compares them with `pipeline.steps.BUILD_STEPS`."""

MAX_K = 1000
"""The maximum length of a result list."""
MAX_TERM_COUNT = 20
"""The maximum number of terms in an analogy, and on each side of an axis."""
MAX_NAME_COUNT = 1000
"""The maximum number of names in one list of a request."""
MAX_EVENT_COUNT = 1000
"""The maximum number of events in one batch."""
