"""Topic labels for the map's clusters, such as "Sports".

A build assigns each mapped subreddit the nearest topic of `cluster_topics.toml`. A cluster's label
is a vote of its members, so any clustering can be labelled without the text encoder.
"""

import tomllib
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices, Ints, Mask, normalize_rows, to_binary
from subatlas.models.text.encoder import TextVectors, open_text_encoder
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section

ADULT_LABEL = "Adult"
MIXED_LABEL = "General"
MIN_MEMBER_COUNT = 3
DOMINANT_SHARE = 0.6
BALANCED_PAIR_SHARE = 0.3
LEADING_SHARE = 0.45
PARENT_SHARE = 0.5
MIN_PAIR_SHARE = 0.4
"""These are fractions of a cluster's votes. `choose_label` applies them in this order."""


@dataclass(frozen=True)
class SubredditTopics(Section, name="map.topics"):
    """The topic of each subreddit on the map."""

    topic_ids: Annotated[NDArray[np.int16], Axes(SUBREDDIT, partial=True)]
    """Indices into `topics`."""
    vote_weights: Annotated[Floats, Axes(SUBREDDIT, partial=True)]
    """The squared cosine with the topic, so 0 for a subreddit without a text vector."""
    topics: list[tuple[str, str]]
    """Each topic's label, and that of its broader parent."""

    def label_cluster(
        self, member_rows: Indices, user_counts: Ints, adult_mask: Mask
    ) -> str | None:
        """Return the label that `member_rows` vote for, or None if there are too few votes."""
        if 2 * adult_mask[member_rows].sum() > len(member_rows):
            return ADULT_LABEL
        weights = self.vote_weights[member_rows] * np.log1p(user_counts[member_rows])
        votes = np.bincount(self.topic_ids[member_rows], weights)
        if len(member_rows) < MIN_MEMBER_COUNT or not votes.any():
            return None
        shares = votes / votes.sum()
        return choose_label({self.topics[index]: shares[index] for index in votes.nonzero()[0]})


def choose_label(shares: dict[tuple[str, str], float]) -> str:
    """Return the most specific label that fits `shares`, the votes for each (topic, parent).

    >>> choose_label({("Soccer", "Sports"): 0.7, ("Travel", "Places"): 0.3})
    'Soccer'
    >>> choose_label({("Soccer", "Sports"): 0.55, ("Travel", "Places"): 0.45})
    'Soccer / Travel'
    >>> choose_label({(sport, "Sports"): 0.25 for sport in ("Soccer", "Golf", "Judo", "Polo")})
    'Sports'
    """
    parent_shares: dict[str, float] = defaultdict(float)
    for (_, parent), share in shares.items():
        parent_shares[parent] += share
    parent = max(parent_shares, key=parent_shares.__getitem__)
    ranking = sorted(((share, topic) for (topic, _), share in shares.items()), reverse=True)
    (first_share, first), (second_share, second) = [*ranking, (0.0, "")][:2]
    if first_share >= DOMINANT_SHARE:
        return first
    if second_share >= BALANCED_PAIR_SHARE:
        return f"{first} / {second}"
    if first_share >= LEADING_SHARE:
        return first
    if parent_shares[parent] >= PARENT_SHARE:
        return parent
    return f"{first} / {second}" if first_share + second_share >= MIN_PAIR_SHARE else MIXED_LABEL


def assign_topics(snapshot: SectionReader, graph: csr_array) -> SubredditTopics | None:
    """Find the topic of each node of the neighbour `graph`, or return None without an encoder.

    A subreddit is represented by its own text vector plus the mean of its neighbours'.
    """
    encoder = open_text_encoder(snapshot)
    if encoder is None:
        return None
    tables = tomllib.loads(files(__package__).joinpath("cluster_topics.toml").read_text("utf-8"))
    topics = [(topic, parent) for parent, table in tables.items() for topic in table]
    topic_id_by_example = {
        example: topic_id
        for topic_id, (topic, parent) in enumerate(topics)
        for example in tables[parent][topic].split(", ")
    }
    subreddit_count = graph.shape[0]
    vectors = snapshot.open_section(TextVectors).get_vectors(slice(subreddit_count))
    # Without centring, the topics that resemble any subreddit's description would win.
    vectors = normalize_rows(vectors - vectors.mean(axis=0)) * vectors.any(axis=1, keepdims=True)
    vectors = normalize_rows(vectors + normalize_rows(to_binary(graph) @ vectors))
    cosines = vectors @ encoder.encode(list(topic_id_by_example)).T
    topic_ids = np.array(list(topic_id_by_example.values()), np.int16)[cosines.argmax(axis=1)]
    return SubredditTopics(topic_ids, cosines.max(axis=1).clip(min=0) ** 2, topics)
