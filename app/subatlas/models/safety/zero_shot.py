"""Zero-shot topics and roles: the nearest of the written examples in `examples.toml`.

Vectors are centred on the examples' mean. That removes the component that all texts share, whose
size differs between encoders, so that one set of thresholds serves any of them.
"""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from subatlas.arrays import Floats, Mask, normalize_rows, select_top_k
from subatlas.models.safety.topics import NEUTRAL_TOPICS, Role, TopicBits, TopicLabel, parse_label
from subatlas.models.text.encoder import TextEncoder
from subatlas.snapshot.schema import Axes, Section
from subatlas_loaders.common.progress import log

EXAMPLES_PATH = Path(__file__).with_name("examples.toml")
QUERY_EXAMPLES_PATH = Path(__file__).with_name("query_examples.toml")
NEUTRAL_TABLE = "neutral"
MIN_EXAMPLE_ACCURACY = 0.35
"""An encoder is used only if this share of the labelled examples have a nearest other example with
the same label. The default encoder scores about 0.6, and random vectors 0.02."""
NEUTRAL_WEIGHT = 0.5
MIN_NEUTRAL_MARGIN = 0.1
MIN_NEUTRAL_TOPIC_COSINE = 0.36
MIN_SUPPORT_MARGIN = 0.12
"""An encoder puts "quit smoking" near "smoking". So a text has the support role only if it is this
much nearer to a support example than to any example that promotes the same topic."""
RIDGE_PENALTY = 1.0
NEAREST_SUPPORT_COUNT = 3


@dataclass(frozen=True)
class ExampleMatches:
    """The nearest labelled example of each text. Each array has shape (text_count,)."""

    topic_bits: TopicBits
    support_bits: TopicBits
    scores: Floats
    """The cosine with that example, less `NEUTRAL_WEIGHT` times the cosine with the nearest neutral
    example. It is 0 if the neutral example is nearer."""
    neutral_mask: Mask
    """True where a neutral example is nearer by `MIN_NEUTRAL_MARGIN`."""
    clear_role_mask: Mask
    """False where the nearest example is for support, but by less than `MIN_SUPPORT_MARGIN`."""
    neutral_topic_bits: TopicBits
    """The `NEUTRAL_TOPICS` of the nearest of all examples, if it has `MIN_NEUTRAL_TOPIC_COSINE`."""


@dataclass(frozen=True)
class TopicExamples(Section, name="flags.examples"):
    """The encoded examples, which are stored so that a search encodes only its query."""

    vectors: Annotated[Floats, Axes(None, None)]
    """Shape (example_count, dimension_count): centred unit rows."""
    mean_vector: Annotated[Floats, Axes(None)]
    topic_bits: Annotated[TopicBits, Axes(None)]
    support_bits: Annotated[TopicBits, Axes(None)]
    """A neutral example has no support topic, and no topic outside `NEUTRAL_TOPICS`."""
    query_mask: Annotated[Mask, Axes(None)]
    """True of the examples that apply to search queries only, and not to subreddits."""
    distress_weights: Annotated[Floats, Axes(None)]
    """A linear classifier of centred unit vectors, followed by its intercept."""

    def exclude_query_examples(self) -> "TopicExamples":
        """Return the examples that apply to subreddits."""
        mask = ~self.query_mask
        return replace(
            self,
            vectors=self.vectors[mask],
            topic_bits=self.topic_bits[mask],
            support_bits=self.support_bits[mask],
            query_mask=self.query_mask[mask],
        )

    def match_distress(self, query_vector: Floats) -> tuple[float, int]:
        """Return a score that is positive for distress, and the nearest examples' support topics.

        The nearest example alone is unreliable here: it follows a query's subject, such as a car or
        a nursery. A classifier that is fitted to all the examples also detects its tone.
        """
        vector = normalize_rows(query_vector[None] - self.mean_vector)[0]
        score = float(vector @ self.distress_weights[:-1] + self.distress_weights[-1])
        cosines = (self.vectors @ vector) * (self.support_bits > 0)
        nearest_bits = self.support_bits[select_top_k(cosines, NEAREST_SUPPORT_COUNT)]
        return score, int(np.bitwise_or.reduce(nearest_bits))

    def match_vectors(self, text_vectors: Floats) -> ExampleMatches:
        """Classify `text_vectors`, of shape (text_count, dimension_count). Zero matches nothing."""
        cosines = normalize_rows(text_vectors - self.mean_vector) @ self.vectors.T
        cosines *= text_vectors.any(axis=1, keepdims=True)
        neutral_topic_bits = self.topic_bits & np.uint32(NEUTRAL_TOPICS)
        labelled_mask = (self.topic_bits != neutral_topic_bits) | (self.support_bits > 0)
        nearest_indices = np.where(labelled_mask, cosines, -1).argmax(axis=1)
        nearest_cosines = cosines[np.arange(len(cosines)), nearest_indices]
        support_bits = self.support_bits[nearest_indices]
        promoting_mask = (support_bits[:, None] & self.topic_bits) > 0
        promoting_cosines = cosines.max(axis=1, where=promoting_mask, initial=-1)
        neutral_cosines = cosines.max(axis=1, where=~labelled_mask, initial=0)
        scores = nearest_cosines - NEUTRAL_WEIGHT * neutral_cosines
        return ExampleMatches(
            topic_bits=self.topic_bits[nearest_indices],
            support_bits=support_bits,
            scores=scores * (nearest_cosines > neutral_cosines),
            neutral_mask=neutral_cosines - nearest_cosines >= MIN_NEUTRAL_MARGIN,
            clear_role_mask=nearest_cosines - promoting_cosines >= MIN_SUPPORT_MARGIN,
            neutral_topic_bits=neutral_topic_bits[cosines.argmax(axis=1)]
            * (cosines.max(axis=1) >= MIN_NEUTRAL_TOPIC_COSINE),
        )


def encode_examples(encoder: TextEncoder) -> TopicExamples | None:
    """Encode the examples, or return None if `encoder` cannot tell their labels apart."""
    subreddit_examples = _read_examples(EXAMPLES_PATH)
    texts, labels = zip(*subreddit_examples, *_read_examples(QUERY_EXAMPLES_PATH), strict=True)
    vectors = encoder.encode(list(texts))
    query_mask = np.arange(len(texts)) >= len(subreddit_examples)
    mean_vector = vectors[~query_mask].mean(axis=0)
    topic_bits, support_bits = np.array(labels, np.uint32).T.copy()
    vectors = normalize_rows(vectors - mean_vector)
    distress_weights = _fit_ridge_classifier(vectors, support_bits > 0)
    examples = TopicExamples(
        vectors, mean_vector, topic_bits, support_bits, query_mask, distress_weights
    )
    if _compute_accuracy(examples.exclude_query_examples()) < MIN_EXAMPLE_ACCURACY:
        log.info("The text encoder cannot tell the safety topics apart, so they use words only.")
        return None
    return examples


def _fit_ridge_classifier(vectors: Floats, positive_mask: Mask) -> Floats:
    """Return the weights, then the intercept, of a ridge regression on targets of 1 and -1."""
    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    gram_matrix = inputs.T @ inputs + RIDGE_PENALTY * np.eye(inputs.shape[1])
    weights = np.linalg.solve(gram_matrix, inputs.T @ np.where(positive_mask, 1, -1))
    return np.asarray(weights, np.float32)


def _read_examples(path: Path) -> list[tuple[str, TopicLabel]]:
    """Return each text with its label. The file is keyed by role, and then by topic names."""
    examples = []
    for role_name, texts_by_topics in tomllib.loads(path.read_text("utf-8")).items():
        role = Role.RELATED if role_name == NEUTRAL_TABLE else Role(role_name)
        for topic_names, texts in texts_by_topics.items():
            examples += [(text, parse_label(topic_names, role)) for text in texts]
    return examples


def _compute_accuracy(examples: TopicExamples) -> float:
    """Return the leave-one-out accuracy of the nearest example, over the labelled examples."""
    cosines = examples.vectors @ examples.vectors.T
    np.fill_diagonal(cosines, -1)
    labels = np.column_stack([examples.topic_bits, examples.support_bits])
    correct_mask = (labels[cosines.argmax(axis=1)] == labels).all(axis=1)
    return float(correct_mask[labels.any(axis=1)].mean())
