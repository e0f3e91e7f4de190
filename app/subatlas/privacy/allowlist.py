"""The allowlist of arrays that `publish` writes, each with the reason why it is safe to publish.

An array that is not listed is not published, so a new array is private until it is added here.
The reasons describe the public version of each array, which `models.thresholding` computes.
"""

from subatlas.models.embeddings.community2vec import ExplicitVectors, GloveVectors, PcaVectors
from subatlas.models.embeddings.layout import MapLayout
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.embeddings.text_space import TextSpace
from subatlas.models.recommenders.hybrid.model import (
    HybridHead,
    HybridRanker,
    HybridTail,
    HybridTextVectors,
    HybridTopics,
    NameSimilarities,
)
from subatlas.models.recommenders.jaccard import JaccardModel
from subatlas.models.safety import SafetyFlags, SafetyTopics
from subatlas.models.safety.zero_shot import TopicExamples
from subatlas.models.text.cluster_topics import SubredditTopics
from subatlas.models.text.encoder import EncoderFiles, TextVectors
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.topics import TopicIndex
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Cooccurrence, SubredditDetails, Subreddits

NO_USER_DATA = "Derived only from subreddit names, and descriptions without account names."
SUBREDDIT_TEXT = "A subreddit's own public text, without account names and links to users."
SUBREDDIT_AGGREGATE = "One aggregate over all of a subreddit's users, of whom there are 5 or more."
THRESHOLDED = "Contains only subreddit pairs with 5 or more shared users."
REFITTED = "Fitted on a table without the subreddit pairs that have fewer than 5 shared users."
FROM_VECTORS = "Derived from the published vectors, or limited to pairs with 5 or more users."
FROM_KEYWORDS = "Describes only keywords that have 3 or more authors in a published subreddit."
LOW_DIMENSIONAL = "A few values for each subreddit, too few to encode its set of users."
NO_SUBREDDIT_AXIS = "About 1,000 global parameters, each fitted on the lists of 200 or more users."

PUBLIC_ARRAYS: dict[type[Section], dict[str, str]] = {
    Subreddits: {
        "names": NO_USER_DATA,
        "user_counts": SUBREDDIT_AGGREGATE,
        "comment_counts": SUBREDDIT_AGGREGATE,
        "last_active": "A date on or after which 5 or more users have posted.",
    },
    SubredditDetails: {
        "title_lengths": SUBREDDIT_TEXT,
        "title_bytes": SUBREDDIT_TEXT,
        "description_lengths": SUBREDDIT_TEXT,
        "description_bytes": SUBREDDIT_TEXT,
        "subscriber_counts": "Reddit's public count, which does not depend on the data's users.",
    },
    SafetyFlags: {
        "adult_mask": LOW_DIMENSIONAL,
        "sensitive_mask": LOW_DIMENSIONAL,
        "crude_mask": NO_USER_DATA,
    },
    SafetyTopics: {"topic_bits": LOW_DIMENSIONAL, "support_bits": NO_USER_DATA},
    TopicExamples: dict.fromkeys(
        ("vectors", "mean_vector", "topic_bits", "support_bits", "query_mask", "distress_weights"),
        "Derived only from the example texts that ship with the package.",
    ),
    Cooccurrence: {"shared_user_counts": THRESHOLDED},
    KeywordModel: {
        "words": FROM_KEYWORDS,
        "idf": FROM_KEYWORDS,
        "vectors": FROM_KEYWORDS,
        "keywords": FROM_KEYWORDS,
        "sampled_keywords": "Cleared in the public version.",
    },
    EncoderFiles: dict.fromkeys(("model", "tokenizer"), "Pretrained, and not fitted on this data."),
    TextVectors: dict.fromkeys(("vectors", "text_hashes", "described_mask"), NO_USER_DATA),
    TopicIndex: {
        "ngram_hashes": NO_USER_DATA,
        "ngram_subreddits": NO_USER_DATA,
        "word_hashes": NO_USER_DATA,
        "word_subreddits": NO_USER_DATA,
        "keyword_hashes": FROM_KEYWORDS,
        "keyword_subreddits": FROM_KEYWORDS,
    },
    SvdModel: {
        "vectors": "Low-rank. The manual reports the results of attempts to invert them.",
        "neighbour_scores": THRESHOLDED,
        "shared_user_counts": THRESHOLDED,
        "candidates": FROM_VECTORS,
        "peers": FROM_VECTORS,
        "pair_counts": THRESHOLDED,
    },
    TextSpace: dict.fromkeys(("vectors", "mean", "projection"), NO_USER_DATA),
    ExplicitVectors: {"vectors": REFITTED},
    PcaVectors: {"vectors": REFITTED},
    GloveVectors: {"vectors": REFITTED},
    MapLayout: {
        "coordinates": LOW_DIMENSIONAL,
        "cluster_labels": LOW_DIMENSIONAL,
        "typicality": LOW_DIMENSIONAL,
    },
    SubredditTopics: {"topic_ids": LOW_DIMENSIONAL, "vote_weights": LOW_DIMENSIONAL},
    HybridHead: {"weights": REFITTED, "overlaps": THRESHOLDED, "cosines": REFITTED},
    HybridTail: {
        "weights": THRESHOLDED,
        "overlaps": THRESHOLDED,
        "subreddit_norms": "Derived from the published user counts.",
        "properties": "Rounded means over all of a subreddit's users.",
    },
    HybridTextVectors: {"vectors": NO_USER_DATA},
    NameSimilarities: {"cosines": NO_USER_DATA},
    HybridTopics: {"vectors": FROM_KEYWORDS},
    HybridRanker: dict.fromkeys(
        ("input_weights", "biases", "output_weights", "linear_weights", "feature_upper_bounds"),
        NO_SUBREDDIT_AXIS,
    ),
    JaccardModel: {"similarities": THRESHOLDED},
}
"""Section class → array name → the reason why that array is safe to publish."""
