"""The rules for what may be shown, which every response, export and report applies.

| category     | is excluded from                                                               |
|--------------|--------------------------------------------------------------------------------|
| forgotten    | everything, from the moment of `forget`                                        |
| blocked      | everything                                                                     |
| adult, crude | everything but exports and a query by name, unless `include_adult`             |
| sensitive    | ranked lists and suggestions, unless `include_sensitive`; flagged elsewhere    |
| a risk       | the ranked lists of a query that it is a risk to, unless `include_sensitive`   |
| small        | ranked lists, unless a search seeks its help; and in public mode, everything   |

A search for help, and a list for small support communities alone, are also limited to an
`Allowlist`, unless `include_sensitive`.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from subatlas.arrays import Floats, Indices, Ints, Mask, Numbers, select_top_k
from subatlas.errors import Unsupported
from subatlas.models.safety import SafetyTopics
from subatlas.models.safety.search_intent import SearchIntent
from subatlas.models.safety.stored_labels import StoredLabels
from subatlas.models.safety.topics import (
    FALLBACK_SUPPORT_TOPICS,
    STARTER_EXCLUDED_TOPICS,
    Topic,
    TopicBits,
    compute_risk_bits,
    encode_topics,
    match_topics,
)
from subatlas.models.text.keywords import KeywordModel
from subatlas.query.forgotten import ForgottenUserFilter
from subatlas.query.requests import ListOptions
from subatlas.settings import Settings
from subatlas.snapshot.reader import Snapshot

MIN_PUBLIC_AUDIENCE = 5
TINY_DATA_SUBREDDIT_COUNT = 3
"""The data is tiny when fewer subreddits than this have `min_audience` users."""
MAX_CACHED_MASK_COUNT = 128
MIN_RELIABLE_USER_COUNT = 50
"""The behaviour of fewer users than this says too little about what is safe for the others."""
LARGE_SUBREDDIT_COUNT = 200
MIN_INFERRED_SUPPORT_USER_COUNT = 2
"""A search for help finds a support community with fewer users only if the catalogue lists it."""


class Allowlist(Enum):
    """The only subreddits that a list may have."""

    SUPPORT = auto()
    """Support and advice communities."""
    SUPPORT_AND_LARGE = auto()
    """Those, and any of the `LARGE_SUBREDDIT_COUNT` largest that the starter list may have."""


class ContextRule(NamedTuple):
    """What a query changes in the hidden mask. Each integer is a set of `Topic` bits."""

    hidden_topics: int = 0
    hides_support: bool = False
    sought_topics: int = 0
    """A support community for one of these is shown even if it is small."""
    allowlist: Allowlist | None = None
    hides_weight_mockery: bool = False
    """Such a subreddit is close in meaning to "lose weight", so a topic search would find it."""


class SearchScope(NamedTuple):
    """What a topic search may return."""

    hidden_mask: Mask
    support_rows: Indices
    """The visible support communities for the help that the query seeks, if it seeks any."""
    is_specific: bool
    """True if all of `support_rows` are relevant. Otherwise they are for unrelated problems, such
    as different illnesses, and each must match the query's text."""
    is_ambiguous: bool = False
    """True if the query may seek help. `support_rows` are then not ranked first, and any other
    subreddit needs a close match."""


class Visibility:
    """Combines a snapshot's safety flags with the settings, which apply without a rebuild.

    Each mask has shape (subreddit_count,) and must not be modified. `small_mask` marks subreddits
    with fewer than `min_audience` users. `absent_mask` marks those that are treated as not in the
    data: blocked, without users, or small in public mode.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        forgotten_users: ForgottenUserFilter,
        settings: Settings,
        public: bool = False,
    ) -> None:
        """Set `public` for untrusted readers, to whom a small subreddit could reveal its members.

        A snapshot without user data is always public.
        """
        self._snapshot = snapshot
        self.is_public = public or not snapshot.has_users
        self.forgotten_users = forgotten_users

        self._labels = StoredLabels(snapshot)
        flags = self._labels.flags
        mask_names = snapshot.subreddits.build_mask
        not_adult_mask = mask_names(settings.not_adult)
        not_sensitive_mask = mask_names(settings.not_sensitive)
        self.adult_mask = (flags.adult_mask & ~not_adult_mask) | mask_names(settings.adult)
        self.crude_mask = flags.crude_mask & ~(not_adult_mask | not_sensitive_mask)
        self.sensitive_mask = flags.sensitive_mask & ~not_sensitive_mask
        self.sensitive_mask |= mask_names(settings.sensitive)

        self.min_audience = _resolve_min_audience(snapshot.user_counts, settings, self.is_public)
        self.small_mask = snapshot.user_counts < self.min_audience
        self.absent_mask = mask_names(settings.blocked) | (snapshot.user_counts == 0)
        if self.is_public:
            self.absent_mask |= self.small_mask

        self._hidden_masks = {
            (include_adult, include_sensitive): self._compute_hidden_mask(
                include_adult, include_sensitive
            )
            for include_adult, include_sensitive in product((False, True), repeat=2)
        }
        self._get_context_mask = lru_cache(MAX_CACHED_MASK_COUNT)(self._compute_context_mask)

    @property
    def topics(self) -> SafetyTopics:
        """Each subreddit's topics and roles, which no setting changes."""
        return self._labels.topics

    @cached_property
    def topic_bits(self) -> TopicBits:
        """The topics for which each subreddit is hidden from a query that is at risk from one."""
        # A name such as LegalTeens does not make an adult subreddit a community for minors.
        topic_bits = self.topics.topic_bits & ~encode_topics(self.adult_mask, Topic.MINORS)
        return topic_bits | encode_topics(self.adult_mask, Topic.SEXUAL)

    @cached_property
    def risk_bits(self) -> TopicBits:
        """The topics that are hidden from a query that holds each subreddit."""
        return compute_risk_bits(self.topic_bits, self.topics.support_bits)

    @cached_property
    def advice_mask(self) -> Mask:
        """True of the communities that give advice or support for any personal problem."""
        return match_topics(self.topics.topic_bits | self.topics.support_bits, Topic.ADVICE)

    @cached_property
    def evidence_counts(self) -> Ints:
        """What each subreddit in a query adds towards `MIN_RELIABLE_USER_COUNT`.

        That is a support community's user count, or 0 if it is for self-harm, where any wrong row
        is dangerous. Any other subreddit reaches the threshold alone.
        """
        support_bits = self.topics.support_bits
        user_counts = self._snapshot.user_counts * ~match_topics(support_bits, Topic.SELF_HARM)
        counts = np.where(support_bits > 0, user_counts, MIN_RELIABLE_USER_COUNT)
        return np.asarray(counts.clip(max=MIN_RELIABLE_USER_COUNT), np.int32)

    def compute_allowed_mask(self, allowlist: Allowlist) -> Mask:
        """Return the mask of the subreddits in `allowlist`. Other rules may still hide them."""
        allowed_mask: Mask = (self.topics.support_bits > 0) | self.advice_mask
        if allowlist is Allowlist.SUPPORT_AND_LARGE:
            large_rows = select_top_k(self._snapshot.user_counts, LARGE_SUBREDDIT_COUNT)
            allowed_mask[large_rows] |= ~match_topics(
                self.topic_bits[large_rows], STARTER_EXCLUDED_TOPICS
            )
        return allowed_mask

    def match_support_risks(self, rows: Indices) -> Mask:
        """Return, for each of `rows`, whether it is a risk to a support community in `rows`."""
        support_rows = rows[self.topics.support_bits[rows] > 0]
        risks = int(np.bitwise_or.reduce(self.risk_bits[support_rows]))
        return match_topics(self.topic_bits[rows], risks)

    def find_related_support(self, query_rows: Ints) -> Indices:
        """Return the support communities for the same problems as `query_rows`, largest first.

        The last is the largest one for a problem of any kind. The result is empty
        unless `query_rows` have too few users for a model to find them.
        """
        if self.evidence_counts.take(query_rows).sum() >= MIN_RELIABLE_USER_COUNT:
            return self._support_rows[:0]
        topics = int(np.bitwise_or.reduce(self.topics.support_bits.take(query_rows)))
        support_bits = self.topics.support_bits[self._support_rows]
        # `MENTAL_HEALTH` and `SUPPORT` each cover many unrelated problems.
        specific_topics = topics & ~(Topic.MENTAL_HEALTH | Topic.SUPPORT)
        specific_rows = self._support_rows[match_topics(support_bits, specific_topics)]
        general_rows = self._support_rows[support_bits == np.uint32(Topic.ADVICE | Topic.SUPPORT)]
        return np.concatenate([specific_rows, general_rows[:1]])

    def check_private(self) -> None:
        """Raise `Unsupported` in public mode, where no response may use the store."""
        if self.is_public:
            raise Unsupported(self._snapshot.no_users_reason)

    def can_show_keywords(self) -> bool:
        """Return whether the snapshot has keywords that may be shown and searched.

        Public mode hides the keywords of an older snapshot, which may rest on too few authors.
        """
        if not self._snapshot.has_section(KeywordModel):
            return False
        return not self.is_public or self._snapshot.open_section(KeywordModel).is_publishable

    def get_hidden_mask(self, include_adult: bool, include_sensitive: bool = True) -> Mask:
        """Return the mask of the subreddits to omit from a list.

        The default of `include_sensitive` is for lists that describe the data, such as the map.
        Recommendations and suggestions pass the option from their request.
        """
        return self._hidden_masks[include_adult, include_sensitive]

    def compute_list_hidden_mask(
        self, options: ListOptions, query_rows: Ints | Sequence[int] = ()
    ) -> Mask:
        """Return the mask of the subreddits to omit from a ranked list, small ones included.

        `query_rows` are the subreddits that the query holds: a history, likes, or terms. The mask
        is read-only, and is the same object for the same options and risks while it is cached.
        """
        rule = ContextRule()
        if len(query_rows) and not options.include_sensitive:
            risks = int(np.bitwise_or.reduce(self.risk_bits.take(query_rows)))
            # Every support community has a risk, so most queries skip the sum.
            is_unreliable = (
                risks and self.evidence_counts.take(query_rows).sum() < MIN_RELIABLE_USER_COUNT
            )
            allowlist = Allowlist.SUPPORT_AND_LARGE if is_unreliable else None
            rule = ContextRule(hidden_topics=risks, allowlist=allowlist)
        return self._get_context_mask(options.include_adult, options.include_sensitive, rule)

    def compute_search_hidden_mask(
        self, options: ListOptions, query_text: str, query_vector: Floats | None = None
    ) -> Mask:
        """Return the read-only mask of the subreddits to omit from a search of names.

        `query_vector` is the text encoder's unit vector for `query_text`, if there is an encoder.
        The mask includes the small subreddits, except those that offer the help that the query
        seeks, so the caller must not apply `small_mask` too. No allowlist or suspected topic
        applies: `query_text` may start an unrelated name, as "vent" does "venturebros".
        """
        intent = self._labels.classify_query(query_text, query_vector)
        rule = _build_search_rule(options, intent._replace(suspected_topics=0))
        return self._get_context_mask(options.include_adult, options.include_sensitive, rule)

    def compute_search_scope(
        self, options: ListOptions, query_text: str, query_vector: Floats | None = None
    ) -> SearchScope:
        """Return the scope of a topic search. A search for help is limited to `Allowlist.SUPPORT`.

        If no community for that help is visible, its `FALLBACK_SUPPORT_TOPICS` and the support for
        a problem of any kind are sought instead.
        """
        intent = self._labels.classify_query(query_text, query_vector)
        rule = _build_search_rule(options, intent)
        if not options.include_sensitive:
            allowlist = Allowlist.SUPPORT if rule.sought_topics else None
            rule = rule._replace(allowlist=allowlist, hides_weight_mockery=True)
        hidden_mask = self._get_context_mask(options.include_adult, options.include_sensitive, rule)
        is_ambiguous = intent.resembles_distress and not options.include_sensitive
        if not (rule.sought_topics or is_ambiguous):
            return SearchScope(hidden_mask, np.empty(0, np.intp), is_specific=False)
        visible_rows = self._support_rows[~hidden_mask[self._support_rows]]
        support_bits = self.topics.support_bits[visible_rows]
        if not rule.sought_topics:
            # `Topic.SUPPORT` would select every support community, whatever its problem.
            topics = intent.suspected_topics & ~Topic.SUPPORT | Topic.ADVICE
            support_rows = visible_rows[match_topics(support_bits, topics)]
            return SearchScope(hidden_mask, support_rows, is_specific=False, is_ambiguous=True)
        sought_mask = match_topics(support_bits, rule.sought_topics)
        if not sought_mask.any():
            fallback_topics = Topic.ADVICE
            for topic, fallback_topic in FALLBACK_SUPPORT_TOPICS.items():
                if topic & rule.sought_topics:
                    fallback_topics |= fallback_topic
            sought_mask = match_topics(support_bits, fallback_topics)
        is_specific = rule.sought_topics != Topic.SUPPORT
        return SearchScope(hidden_mask, visible_rows[sought_mask], is_specific)

    def compute_starter_hidden_mask(self, options: ListOptions) -> Mask:
        """Return the read-only mask of the subreddits to omit from the list for an unknown person.

        Without `include_sensitive`, it has those with a role, or one of `STARTER_EXCLUDED_TOPICS`.
        """
        if options.include_sensitive:
            return self.compute_list_hidden_mask(options)
        # `include_adult` asks for the adult subreddits, which all have `Topic.SEXUAL`.
        topics = STARTER_EXCLUDED_TOPICS & ~(Topic.SEXUAL if options.include_adult else Topic(0))
        rule = ContextRule(hidden_topics=topics, hides_support=True)
        return self._get_context_mask(options.include_adult, options.include_sensitive, rule)

    def build_results(
        self, rows: Indices, scores: Numbers | None = None, **columns: list[Any]
    ) -> list[Any]:
        """Return a response row for each subreddit in `rows`.

        Each is a dict with `subreddit`, `score` if `scores` is given, a value from each of
        `columns`, and `sensitive` if that is true. `scores` and `columns` align with `rows`.
        """
        subreddit_names = self._snapshot.subreddits.all_names
        response_rows: list[dict[str, Any]] = [
            {"subreddit": subreddit_names[row]} for row in rows.tolist()
        ]
        if scores is not None:
            columns = {"score": round_scores(scores), **columns}
        for column_name, values in columns.items():
            for response_row, value in zip(response_rows, values, strict=True):
                response_row[column_name] = value
        for index in self.sensitive_mask.take(rows).nonzero()[0].tolist():
            response_rows[index]["sensitive"] = True
        return response_rows

    def _compute_hidden_mask(self, include_adult: bool, include_sensitive: bool) -> Mask:
        hidden_mask: Mask = self.absent_mask.copy()
        if not include_adult:
            hidden_mask |= self.adult_mask | self.crude_mask
        if not include_sensitive:
            hidden_mask |= self.sensitive_mask
        return hidden_mask

    @cached_property
    def _support_rows(self) -> Indices:
        return np.flatnonzero(self.topics.support_bits)

    def _compute_context_mask(
        self, include_adult: bool, include_sensitive: bool, rule: ContextRule
    ) -> Mask:
        """Return the hidden mask, plus the small subreddits and those that `rule` hides.

        In public mode a small subreddit is absent, so `rule.sought_topics` does not show it.
        """
        hidden_mask = self.small_mask.copy()
        if rule.sought_topics:
            trusted_mask = self._snapshot.user_counts >= MIN_INFERRED_SUPPORT_USER_COUNT
            trusted_mask |= self._labels.catalogued_mask
            hidden_mask &= ~(
                trusted_mask & match_topics(self.topics.support_bits, rule.sought_topics)
            )
        if rule.hidden_topics:
            hidden_mask |= match_topics(self.topic_bits, rule.hidden_topics)
        if rule.hides_weight_mockery:
            dieting_mask = match_topics(self.topic_bits, Topic.DIETING)
            hidden_mask |= dieting_mask & match_topics(self.topic_bits, Topic.COARSE)
        if rule.hides_support:
            hidden_mask |= self.topics.support_bits > 0
        if rule.allowlist:
            hidden_mask |= ~self.compute_allowed_mask(rule.allowlist)
        hidden_mask |= self.get_hidden_mask(include_adult, include_sensitive)
        hidden_mask.flags.writeable = False
        return hidden_mask


def select_top_visible(scores: Numbers, hidden_mask: Mask, k: int) -> tuple[NDArray[np.intp], int]:
    """Return the indices of the top `k` positive `scores` outside `hidden_mask`, and `held_back`.

    `held_back` counts the hidden entries that would have been in the top `k` without the mask.

    >>> select_top_visible(np.array([4, 3, 2, 1]), np.array([True, False, False, True]), k=2)
    (array([1, 2]), 1)
    """
    top_indices = select_top_k(scores * ~hidden_mask, k)
    held_back_count = int(hidden_mask[select_top_k(scores, k)].sum())
    return top_indices, held_back_count


def round_scores(scores: Numbers) -> list[float]:
    """Return each of `scores` as the shortest decimal that identifies its float32 value.

    >>> round_scores(np.array([0.1, 1 / 3], np.float32))
    [0.1, 0.33333334]
    """
    float32_scores = np.ascontiguousarray(scores, np.float32)
    # orjson prints the shortest round-trip form of each float32, without a loop in Python.
    serialized = orjson.dumps(float32_scores, option=orjson.OPT_SERIALIZE_NUMPY)
    rounded_scores: list[float] = orjson.loads(serialized)
    return rounded_scores


def _build_search_rule(options: ListOptions, intent: SearchIntent) -> ContextRule:
    """Return the risks to a search with `intent`, and the help that it seeks."""
    label = (intent.topics, intent.support_topics | intent.suspected_topics)
    risks = 0
    if any(label) and not options.include_sensitive:
        risks = int(compute_risk_bits(*np.array(label, np.uint32)[:, None])[0])
    # `Topic.SUPPORT` alone stands for any other kind of support, such as for an illness.
    sought_topics = intent.support_topics & ~Topic.SUPPORT or intent.support_topics
    return ContextRule(hidden_topics=risks, sought_topics=sought_topics)


def _resolve_min_audience(user_counts: Ints, settings: Settings, public: bool) -> int:
    """Return the number of users below which a subreddit is small.

    On tiny data the default `min_audience` would exclude nearly everything, so it applies only if
    it was set explicitly. In public mode the result is at least `MIN_PUBLIC_AUDIENCE`.
    """
    min_audience = settings.min_audience
    is_tiny_data = np.count_nonzero(user_counts >= min_audience) < TINY_DATA_SUBREDDIT_COUNT
    if is_tiny_data and "min_audience" not in settings.model_fields_set:
        min_audience = 1
    return max(min_audience, MIN_PUBLIC_AUDIENCE) if public else min_audience
