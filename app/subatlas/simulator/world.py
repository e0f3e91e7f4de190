"""The simulator's ground truth: topics, their words, and the subreddits about them."""

from dataclasses import dataclass
from itertools import count

from subatlas.simulator import catalogue

GENERAL_TOPIC = "general"
WORDS_PER_GENERATED_TOPIC = 6
SUBREDDITS_PER_GENERATED_TOPIC = 8

GENERAL_JOIN_PROBABILITY = 0.6
HOBBY_JOIN_PROBABILITY = 0.85
LEAGUE_CITY_TEAM_JOIN_PROBABILITY = 0.9
JOIN_PROBABILITY_DECAY = 0.6
"""Within a topic, the join probability is proportional to rank ** -JOIN_PROBABILITY_DECAY."""
LEAGUE_CITY_ACTIVITY_WEIGHT = 1.5
TEAM_ACTIVITY_WEIGHT = 2.5

_SYLLABLES = catalogue.SYLLABLES.split()


@dataclass(frozen=True)
class SimulatedSubreddit:
    """A subreddit and the parameters that determine who comments in it."""

    name: str
    topics: tuple[str, ...]
    join_probability: float
    """The probability that a user who is interested in all of `topics` joins."""
    activity_weight: float = 1.0
    """A member's comment rate in this subreddit, relative to other subreddits."""


@dataclass(frozen=True)
class SimulatedWorld:
    """All topics and subreddits of one simulation."""

    topic_words: dict[str, list[str]]
    """Each topic's words, most frequent first."""
    hobby_topics: list[str]
    """The catalogue's hobbies followed by the generated topics, most popular first."""
    subreddits: list[SimulatedSubreddit]


def list_team_analogies() -> list[tuple[str, str, str]]:
    """Return every (league, city, team) for which league + city = team holds by construction.

    >>> list_team_analogies()[0]
    ('nba', 'chicago', 'chicagobulls')
    """
    return [
        (league, city, team)
        for city, teams in catalogue.CITY_TEAMS.items()
        for league, team in zip(catalogue.LEAGUE_WORDS, teams.split(), strict=True)
    ]


def make_catalogue_subreddits() -> list[SimulatedSubreddit]:
    """Return the subreddits that have real names: general, league, city, team and hobby."""
    subreddits = _make_topic_subreddits(
        GENERAL_TOPIC, catalogue.GENERAL_SUBREDDITS.split(), GENERAL_JOIN_PROBABILITY
    )
    probability = LEAGUE_CITY_TEAM_JOIN_PROBABILITY
    for topic in (*catalogue.LEAGUE_WORDS, *catalogue.CITY_WORDS):
        subreddits.append(
            SimulatedSubreddit(topic, (topic,), probability, LEAGUE_CITY_ACTIVITY_WEIGHT)
        )
    # A team requires both topics, so its users are shared with both its league and its city.
    for league, city, team in list_team_analogies():
        subreddits.append(
            SimulatedSubreddit(team, (league, city), probability, TEAM_ACTIVITY_WEIGHT)
        )
    for hobby, names in catalogue.HOBBY_SUBREDDITS.items():
        subreddits += _make_topic_subreddits(hobby, names.split(), HOBBY_JOIN_PROBABILITY)
    return subreddits


def make_world(subreddit_count: int) -> SimulatedWorld:
    """Return `subreddit_count` subreddits: the catalogue's, then a long tail of generated ones."""
    catalogue_topics = {
        GENERAL_TOPIC: catalogue.COMMON_WORDS,
        **catalogue.LEAGUE_WORDS,
        **catalogue.CITY_WORDS,
        **catalogue.HOBBY_WORDS,
    }
    topic_words = {topic: words.split() for topic, words in catalogue_topics.items()}
    hobby_topics = list(catalogue.HOBBY_SUBREDDITS)
    subreddits = make_catalogue_subreddits()

    # Start at three syllables, so that generated words do not collide with English words.
    generated_words = map(_encode_as_syllables, count(len(_SYLLABLES) ** 2))
    while len(subreddits) < subreddit_count:
        topic = next(generated_words)
        topic_words[topic] = [next(generated_words) for _ in range(WORDS_PER_GENERATED_TOPIC)]
        hobby_topics.append(topic)
        names = [next(generated_words) for _ in range(SUBREDDITS_PER_GENERATED_TOPIC)]
        subreddits += _make_topic_subreddits(topic, names, HOBBY_JOIN_PROBABILITY)
    return SimulatedWorld(topic_words, hobby_topics, subreddits[:subreddit_count])


def _make_topic_subreddits(
    topic: str, names: list[str], max_join_probability: float
) -> list[SimulatedSubreddit]:
    """Return a subreddit about `topic` for each of `names`, in descending join probability."""
    return [
        SimulatedSubreddit(name, (topic,), max_join_probability / rank**JOIN_PROBABILITY_DECAY)
        for rank, name in enumerate(names, 1)
    ]


def _encode_as_syllables(number: int) -> str:
    """Encode `number` with one syllable per digit, least significant digit first.

    >>> _encode_as_syllables(402)
    'fibade'
    """
    quotient, digit = divmod(number, len(_SYLLABLES))
    return _SYLLABLES[digit] + (_encode_as_syllables(quotient) if quotient else "")
