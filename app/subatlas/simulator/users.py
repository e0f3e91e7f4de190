"""Simulated users: their names, their interests, and which subreddits they join and when."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.simulator import catalogue
from subatlas.simulator.world import GENERAL_TOPIC, SimulatedWorld

USERS_PER_CHUNK = 50_000
HOBBIES_PER_USER = 2
LEAGUE_INTEREST_PROBABILITY = 0.35
INITIAL_MEMBERSHIP_FRACTION = 0.65
"""The fraction of memberships that exist before the simulated year starts."""
USER_ACTIVITY_SIGMA = 1.0
MEMBERSHIP_ACTIVITY_SIGMA = 0.5
# Hobby popularity is a Zipf distribution, with ranks that start at 3 to flatten its head.
FIRST_HOBBY_RANK = 3
HOBBY_ZIPF_EXPONENT = 0.9


@dataclass(frozen=True)
class SimulatedMemberships:
    """(user, subreddit) pairs sorted by start time. Every array has shape (membership_count,)."""

    user_indices: NDArray[np.int32]
    subreddit_indices: NDArray[np.int32]
    start_times: NDArray[np.float32]
    """Fractions of the year; 0 for a membership that starts before the year."""
    cumulative_weights: NDArray[np.float64]
    """The cumulative sum of the memberships' relative comment rates."""

    def sample_indices(
        self, times: NDArray[np.float32], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """Sample, by weight, one membership that has started by each of `times`."""
        # The memberships that have started are a prefix, so one cumulative sum serves all times.
        last_started_indices = np.searchsorted(self.start_times, times, side="right") - 1
        draws = rng.random(len(times)) * self.cumulative_weights[last_started_indices]
        return np.searchsorted(self.cumulative_weights, draws)


def make_user_names(user_count: int) -> pl.Series:
    """Return `user_count` distinct user names.

    >>> make_user_names(2).to_list()
    ['amber_otter_0', 'brisk_badger_1']
    """
    adjectives = pl.Series(catalogue.ADJECTIVES.split())
    animals = pl.Series(catalogue.ANIMALS.split())
    indices = pl.int_range(user_count, eager=True)
    name_parts = (adjectives[indices % len(adjectives)], animals[indices % len(animals)], indices)
    return pl.select(pl.format("{}_{}_{}", *map(pl.lit, name_parts))).to_series()


def simulate_memberships(
    world: SimulatedWorld, user_count: int, rng: np.random.Generator
) -> SimulatedMemberships:
    """Sample the subreddits of `user_count` users, with a start time and a weight for each pair."""
    user_indices, subreddit_indices = _sample_user_subreddit_pairs(world, user_count, rng)
    membership_count = len(user_indices)

    # Memberships start in random order. Those that start within the year are evenly spaced.
    start_order = rng.permutation(membership_count)
    user_indices = user_indices[start_order]
    subreddit_indices = subreddit_indices[start_order]
    quantiles = np.linspace(0, 1, membership_count, dtype=np.float32)
    delays = (quantiles - INITIAL_MEMBERSHIP_FRACTION).clip(min=0)
    start_times = delays / np.float32(1 - INITIAL_MEMBERSHIP_FRACTION)

    user_weights = rng.lognormal(sigma=USER_ACTIVITY_SIGMA, size=user_count)
    subreddit_weights = np.array([subreddit.activity_weight for subreddit in world.subreddits])
    noise = rng.lognormal(sigma=MEMBERSHIP_ACTIVITY_SIGMA, size=membership_count)
    weights = user_weights[user_indices] * (subreddit_weights[subreddit_indices] * noise)
    return SimulatedMemberships(user_indices, subreddit_indices, start_times, np.cumsum(weights))


def _sample_user_subreddit_pairs(
    world: SimulatedWorld, user_count: int, rng: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the user index and the subreddit index of each membership.

    A user who is interested in all topics of a subreddit joins it with its `join_probability`.
    """
    topic_indices = {topic: index for index, topic in enumerate(world.topic_words)}
    entries = [
        (topic_indices[topic], subreddit_index)
        for subreddit_index, subreddit in enumerate(world.subreddits)
        for topic in subreddit.topics
    ]
    topic_subreddits = csr_array(
        (np.ones(len(entries), dtype=np.int8), tuple(np.transpose(entries))),
        shape=(len(topic_indices), len(world.subreddits)),
    )
    required_topic_counts = topic_subreddits.sum(axis=0)
    join_probabilities = np.array([subreddit.join_probability for subreddit in world.subreddits])

    # User 0 always joins subreddit 0, so that there is at least one membership to sample.
    chunks = [np.zeros((2, 1), dtype=np.int32)]
    for chunk_start in range(0, user_count, USERS_PER_CHUNK):
        chunk_size = min(USERS_PER_CHUNK, user_count - chunk_start)
        user_topics = _sample_user_topics(world, topic_indices, chunk_size, rng)
        # Shape (users, subreddits): how many of the subreddit's topics interest the user.
        match_counts = (user_topics @ topic_subreddits).tocoo()
        eligible_mask = match_counts.data == required_topic_counts[match_counts.col]
        draws = rng.random(match_counts.nnz)
        join_mask = eligible_mask & (draws < join_probabilities[match_counts.col])
        pairs = [chunk_start + match_counts.row[join_mask], match_counts.col[join_mask]]
        chunks.append(np.array(pairs, dtype=np.int32))
    user_indices, subreddit_indices = np.hstack(chunks)
    return user_indices, subreddit_indices


def _sample_user_topics(
    world: SimulatedWorld, topic_indices: dict[str, int], user_count: int, rng: np.random.Generator
) -> csr_array:
    """Return a boolean matrix of interests, with shape (user_count, topic_count).

    Each user has the general topic, one city, any number of leagues and up to
    `HOBBIES_PER_USER` hobbies.
    """
    city_indices = [topic_indices[city] for city in catalogue.CITY_WORDS]
    league_indices = [topic_indices[league] for league in catalogue.LEAGUE_WORDS]
    hobby_indices = [topic_indices[hobby] for hobby in world.hobby_topics]

    general_topics = np.full((user_count, 1), topic_indices[GENERAL_TOPIC])
    city_topics = rng.choice(city_indices, size=(user_count, 1))
    league_mask = rng.random((user_count, len(league_indices))) < LEAGUE_INTEREST_PROBABILITY
    # Pad with the general topic to keep the array rectangular. Duplicate entries are merged.
    league_topics = np.where(league_mask, league_indices, general_topics)
    hobby_ranks = np.arange(len(hobby_indices)) + FIRST_HOBBY_RANK
    hobby_weights = hobby_ranks**-HOBBY_ZIPF_EXPONENT
    hobby_topics = rng.choice(
        hobby_indices, size=(user_count, HOBBIES_PER_USER), p=hobby_weights / hobby_weights.sum()
    )

    columns = np.hstack([general_topics, city_topics, league_topics, hobby_topics])
    rows = np.repeat(np.arange(user_count), columns.shape[1])
    values = np.ones(columns.size, bool)
    return csr_array((values, (rows, columns.ravel())), shape=(user_count, len(topic_indices)))
