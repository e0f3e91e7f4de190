"""The hybrid model's hyperparameters, and the snapshot sections that hold its trained state."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Floats, normalize_rows
from subatlas.models.text.keywords import KeywordModel
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section, StoredModel

OVERLAP_SCALE = 2**16 - 1
"""The uint16 that represents an overlap of 1 in `HybridHead`."""
COSINE_SCALE = 2**7 - 1
"""The int8 that represents a cosine of 1 in `HybridHead`."""
HEAD_RNG_STREAM = "hybrid vectors"
"""The name of the random stream for every fit of `HybridHead`."""


class HybridConfig(StoredModel, frozen=True):
    """The hyperparameters, which the snapshot records. Only the head's size has a setting."""

    head_size: int = 4000
    """The number of largest subreddits that have dense tables. The setting is `hybrid_head`."""
    l2_penalty: float = 45
    """The constant term of EASE's L2 penalty."""
    l2_penalty_per_user: float = 0.5
    """The term of the L2 penalty that is proportional to a subreddit's size. Without it, the most
    popular subreddits would dominate every regression."""
    tail_neighbour_count: int = 300
    """The maximum number of entries in each row of the tail's weights."""
    svd_dimension_count: int = 96
    """The rank of the truncated SVD from which the head's cosines are computed."""
    factor_count: int = 512
    """The maximum rank of `HybridFactors`."""
    smoothing_user_count: float = 5
    """Added to each subreddit's user count in the denominator of an overlap."""
    candidate_count: int = 100
    """The number of candidates that the ranker orders, in addition to the popular subreddits."""
    name_source_count: int = 60_000
    """The number of largest subreddits for which similar names are found."""
    name_target_count: int = 12_000
    """The number of largest subreddits among which those similar names are searched for."""
    min_name_cosine: float = 0.12
    """A lower cosine between two names is not stored."""
    reply_neighbour_weight: float = 0.05
    """The coefficient of the share of reply neighbours in the first-stage score. It only needs to
    make their subreddits candidates: the ranker learns how much the signal is worth."""
    max_history_size: int = 200
    """A longer history is truncated to its most active subreddits, which bounds the run time."""
    max_reply_neighbour_count: int = 100
    """The maximum number of a user's reply neighbours whose subreddits are read."""
    diversity_strength: float = 0.25
    """The MMR strength at a `novelty` of 1. MMR lowers accuracy, so it is off at a novelty of 0."""
    max_training_user_count: int = 15_000
    """The maximum number of users in each of the ranker's training splits."""
    hidden_unit_count: int = 32
    """The width of the ranker's hidden layer."""
    epoch_count: int = 6
    """The number of epochs for which the ranker is trained."""
    learning_rate: float = 0.006
    """Adam's initial step size, which decays linearly to 0."""
    min_training_list_count: int = 200
    """With fewer candidate lists, the ranker would mostly fit noise, so it keeps EASE's order."""
    size_power: float = 0
    """Without a ranker, EASE's scores are multiplied by (size / smallest size) to this power."""


@dataclass(frozen=True)
class HybridHead(Section, name="hybrid.head"):
    """Dense, quantised tables for the largest subreddits, each of shape (head_size, head_size).

    A row is a history subreddit, and a column is a candidate.
    """

    weights: Annotated[NDArray[np.int16], Axes(SUBREDDIT, SUBREDDIT, partial=True)]
    """EASE's weight matrix, in units of `weight_step`."""
    overlaps: Annotated[NDArray[np.uint16], Axes(SUBREDDIT, SUBREDDIT, partial=True)]
    """The smoothed cosine between two subreddits' user sets, times `OVERLAP_SCALE`."""
    cosines: Annotated[NDArray[np.int8], Axes(SUBREDDIT, SUBREDDIT, partial=True)]
    """The cosine between two subreddits' vectors in a truncated SVD, times `COSINE_SCALE`."""
    weight_step: float
    """The quantisation step of `weights`."""


@dataclass(frozen=True)
class HybridTail(Section, name="hybrid.tail"):
    """Sparse tables for the pairs that `HybridHead` omits, and values for every subreddit."""

    weights: Annotated[csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.float32)]
    """Weights on EASE's scale, from each subreddit to its nearest neighbours."""
    overlaps: Annotated[Floats, Axes(entries_of="weights")]
    """The smoothed cosine between two subreddits' user sets, for each entry of `weights`."""
    subreddit_norms: Annotated[Floats, Axes(SUBREDDIT)]
    """The square root of each subreddit's smoothed user count."""
    properties: Annotated[Floats, Axes(SUBREDDIT, None)]
    """Shape (subreddit_count, len(property_names)): the features that `properties` computes."""
    property_names: list[str]


@dataclass(frozen=True)
class HybridFactors(Section, name="hybrid.factors"):
    """The largest subreddits' vectors in a truncated SVD. Only data with a heavy tail has them."""

    vectors: Annotated[NDArray[np.int8], Axes(SUBREDDIT, None, partial=True)]
    """Each row is in units of its element of `steps`."""
    steps: Annotated[Floats, Axes(SUBREDDIT, partial=True)]


@dataclass(frozen=True)
class HybridTextVectors(Section, name="hybrid.encoder"):
    """The largest subreddits' text vectors, whitened as in `TextSpace`."""

    vectors: Annotated[NDArray[np.int8], Axes(SUBREDDIT, None, partial=True)]
    """Unit rows, times `COSINE_SCALE`. Zero for a subreddit that has no text vector."""


@dataclass(frozen=True)
class NameSimilarities(Section, name="hybrid.names"):
    """The pairs of subreddits that have similar names."""

    cosines: Annotated[csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.float32)]
    """The TF-IDF cosine between two names' character n-grams, if at least `min_name_cosine`."""


@dataclass(frozen=True)
class HybridTopics(Section, name="hybrid.topics"):
    """A topic vector for each subreddit, in the space of the word vectors."""

    vectors: Annotated[Floats, Axes(SUBREDDIT, None)]
    """The normalised sum of the unit vectors of each subreddit's keywords."""

    @classmethod
    def from_words(cls, words: KeywordModel) -> Self:
        """Compute the topic vectors from the keywords and word vectors in `words`."""
        word_vectors = words.compute_unit_vectors()
        vector_sums = np.add.reduce([word_vectors[word_ids] for word_ids in words.keywords.T])
        return cls(normalize_rows(vector_sums))


@dataclass(frozen=True)
class HybridRanker(Section, name="hybrid"):
    """The parameters of the network that the `ranker` module describes, and the model's config.

    If it names no features, there is no network, and EASE's scores are final.
    """

    input_weights: Annotated[Floats, Axes(None, None)]
    """Shape (hidden_unit_count, feature_count)."""
    biases: Annotated[Floats, Axes(None)]
    """Shape (hidden_unit_count,)."""
    output_weights: Annotated[Floats, Axes(None)]
    """Shape (hidden_unit_count,)."""
    linear_weights: Annotated[Floats, Axes(None)]
    """Shape (feature_count,): the skip connection from the features to the output."""
    feature_upper_bounds: Annotated[Floats, Axes(None)]
    """Shape (feature_count,): upper bounds, near each feature's maximum in training. Features are
    clipped to these, since the network extrapolates badly."""
    feature_names: list[str]
    """The names of the network's inputs, in order."""
    training_list_count: int
    """The number of candidate lists that were available for training."""
    config: HybridConfig
