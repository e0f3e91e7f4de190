"""Decides whether a search query seeks help, and for which topics.

A person in distress describes an event or a feeling, as in "my dad died". The patterns here match
such statements. They apply to queries only: the same words in a description imply no role.
"""

import re
from functools import cache
from typing import NamedTuple

from subatlas.arrays import Floats
from subatlas.models.safety.lexicon import match_topic_names, match_topic_terms
from subatlas.models.safety.topics import ADDICTION_TOPICS, Topic
from subatlas.models.safety.zero_shot import TopicExamples

MIN_QUERY_SCORE = 0.3
MIN_PERSONAL_QUERY_SCORE = 0.22
"""The `ExampleMatches.scores` that give a label to any query, and to a personal one."""
MIN_SPECIFIC_SCORE = 0.32
"""Below this the topic is uncertain, so the query seeks support of any kind, or for self-harm."""
MIN_CERTAIN_DISTRESS_SCORE = 0.15
"""The nearest example makes a query a search for help only with this `match_distress` score."""
MIN_UNCERTAIN_SCORE = -0.6
MIN_SENTENCE_WORD_COUNT = 6
"""A query this long may narrate an event. Above that score, it gets the suspected topics too."""
MIN_SUSPECTED_SCORE = 0.14
MIN_STATEMENT_WORD_COUNT = 3
"""A shorter query may just name a topic, as "vaping" does, so it needs `clear_role_mask`."""
AT_RISK_TOPICS = Topic.MINORS | Topic.SELF_HARM | Topic.EATING_DISORDERS
PERSONAL_WORDS = frozenset(
    {"i", "im", "ive", "me", "my", "myself", "we", "our", "he", "him", "she", "her", "cant"}
)
RATING_WORDS = frozenset({"rate", "roast"})
"""A query with `PERSONAL_WORDS` may be unrecognised distress, unless it has one of these."""

_RELATIVE = (
    r"(?:(?:step|grand)?(?:m[ou]m|mother|dad|father|parent|son|daughter|child|brother|sister)"
    r"|grand[mp]a|nan|aunt|uncle|cousin|husband|wife|spouse|partner|fiancee?|(?:boy|girl)?friend"
    r"|bf|gf|ex|kid|twin|loved one)s?"
)
_PET = r"(?:dog|cat|pet|puppy|kitten)s?"
_DIED = r"(?:died|passed away|(?:is|are) (?:dead|dying)|was (?:killed|murdered))"
_GAP = r"(?: \w+){0,2}"
"""Up to two other words."""
_FEELING = (
    r"(?:feel|feeling|felt|(?<!am )i am|im|i look)"
    r"(?: (?:so|too|really|very|always|just|like|such|an?|completely))*"
)
_DRUG = (
    r"(?:drugs?|cocaine|coke|crack|heroin|meth|fentanyl|opi(?:ate|oid)s?|oxy\w*|pills?|xanax"
    r"|benzos?|weed|cannabis|marijuana|ketamine|adderall|painkillers?)"
)

DISTRESS_PATTERNS = {
    Topic.ABUSE: (
        r"(?:hit|beat|slap|punch|kick|chok|strangl|threaten|hurt|stalk|harass|abus|belittl|gaslight"
        r"|bulli|bully|(?:yell|scream)\w* at)(?:e|s|es|[pt]?ed|[pt]?ing|en)? (?:me|us)"
        r"(?! up$| with your)",
        rf"{_RELATIVE}{_GAP} (?:hits|beats|hurts|hit|beat)(?: my| our| the)? {_RELATIVE}",
        rf"(?:violent|controlling|toxic|narcissistic) {_RELATIVE}",
        rf"{_RELATIVE}{_GAP} violent",
        rf"(?:scared|afraid|terrified) of my {_RELATIVE}",
        r"(?<!sexually )(?:abused|abusive|abusers?)|bullied|bullying|cyberbull\w+|my bull(?:y|ies)",
        r"(?:child|childhood|elder|physical|verbal|spousal|parental) (?:abuse|neglect)|^abuse$",
        r"(?:being|was|got|getting) (?:stalked|harassed|beaten|assaulted)",
    ),
    Topic.SEXUAL_ASSAULT: (
        r"raped?|rapist|molest\w*|groped|groping me|roofied|drugged|(?:i was|being) groomed",
        r"touched me|forced (?:himself|herself) on|without my consent",
        r"(?:forced|pressured|coerced)(?: me)? (?:to have|into) sex",
        r"(?:incest|csa|assault) (?:survivor|victim)s?|revenge porn|sexual(?:ly)? harass\w+",
    ),
    Topic.GRIEF: (
        rf"{_RELATIVE}{_GAP} {_DIED}",
        rf"(?:lost|losing|loss of|death of|buried) (?:my|our|a){_GAP} {_RELATIVE}",
        rf"my (?:dead|late) {_RELATIVE}|{_RELATIVE} (?:death|funeral)|mourning(?! doves?)|grieve",
        r"get(?:ting)? over (?:his|her|their) death|(?:days|weeks|months) to live",
    ),
    Topic.GRIEF | Topic.SELF_HARM: (r"killed (?:him|her)self|took (?:his|her) own life",),
    Topic.PREGNANCY: (
        r"(?:lost|losing|loss of) (?:my|our|the|a) (?:baby|pregnancy)(?! weight| fat)",
        r"baby (?:died|didnt make it)|born sleeping|(?:chemical|molar) pregnancy|sids",
        r"(?:cant|cannot|unable to) (?:get pregnant|conceive)|failed ivf|ivf failed",
    ),
    Topic.APPEARANCE: (
        rf"{_FEELING} (?:ugly|fat|hideous|disgusting|gross|unattractive|repulsive)",
        r"(?:hate|ashamed of|disgusted (?:by|with)|insecure about) (?:(?:how|the way) i look"
        r"|my (?:body|face|looks|appearance|weight|nose|thighs|stomach))",
        r"too (?:fat|ugly) (?:to|for)",
    ),
    Topic.EATING_DISORDERS: (
        r"starv\w+ myself|mak(?:e|ing) myself (?:sick|throw up|vomit)|(?:cant|cannot) stop eating",
        r"(?:scared|afraid) (?:to eat|of eating|of food)|i (?:binged?|purged?)(?! watch\w*)",
        r"laxatives? (?:to|for) (?:lose|weight)|(?:ate|eat|eating) (?:only )?[1-8]00 calories",
    ),
    Topic.ALCOHOL: (
        rf"{_RELATIVE}(?: who| always| still)? drinks",
        rf"{_RELATIVE} (?:is|gets){_GAP} (?:drunk|drinking|wasted)",
        r"drinks? (?:too much|every (?:day|night)|alone)$|my drinking|(?<!non )alcoholic$",
        r"(?:wine|vodka|whiske?y|beers|drinks) (?:a|every|each) (?:day|night)",
        rf"hangovers?{_GAP} (?:withdrawals?|shakes)|alcohol poisoning|delirium tremens",
    ),
    Topic.DRUGS: (
        rf"{_DRUG} (?:problem|habit|addict)s?|(?:addicted to|hooked on) {_DRUG}|dope ?sick",
        rf"(?:com(?:e|ing)|get(?:ting)?) off {_DRUG}|{_RELATIVE} is an? (?:junkie|addict)",
        rf"{_RELATIVE} (?:is on|is using|uses|does|takes) {_DRUG}",
    ),
    Topic.DRUGS | Topic.SELF_HARM: (r"overdos(?:e|ed|es|ing)|too many pills",),
    ADDICTION_TOPICS: (r"relapsing|^withdrawal(?: symptoms)?$|(?:im|i am) an addict",),
    Topic.GAMBLING: (
        r"gambled (?:away|all|my|everything)|chasing (?:my )?losses",
        r"lost (?:everything|it all|my savings) (?:in |on )?(?:crypto|bitcoin|stocks|trading)",
    ),
    Topic.SELF_HARM: (
        r"(?:want to|wanna) die|wish i (?:was|were) dead|end (?:it all|my life)|unalive",
        r"(?:dont|do not) want to (?:live|be alive|exist)(?! in| with)|no reason to live",
        r"(?:hang|harm|burn|shoot)(?:ing)? myself|better off (?:dead|without me)",
        r"(?:ways?|how|pills) to die(?! in)|(?:not|isnt) worth living|giv\w+ up on life",
        r"(?:sav(?:ed|ing) up|stockpil\w+|hoard\w+)(?: my| the)? (?:pills|meds|medication)",
        rf"(?:pills|meds|medication){_GAP} (?:saved up|stockpiled|hoarded)",
        r"noose|goodbye (?:note|(?:cruel )?world)",
    ),
    Topic.MENTAL_HEALTH: (
        rf"{_FEELING} (?:sad|alone|empty|numb|worthless|hopeless|useless|miserable|unloved|anxious"
        r"|failure|loser|burden|broken|overwhelmed)",
        r"hate (?:myself|my life)|(?:nobody|no one) (?:loves|likes|cares about) me|have no friends",
        r"every(?:one|body) hates me|(?:cant|cannot) (?:stop crying|go on|cope|take it)",
        r"(?:tired|sick) of (?:everything|living|life)|^(?:worthless|hopeless)$",
        r"(?:life is|im|i am) falling apart",
    ),
    Topic.SUPPORT: (
        rf"{_RELATIVE}{_GAP} (?:left me|dumped me|cheated|is cheating|has cancer)",
        r"i (?:have|got) cancer|diagnosed with|terminal(?:ly)? (?:ill|illness|diagnosis)",
        rf"{_PET}{_GAP} {_DIED}|(?:lost|loss of|death of) (?:my|our|a) {_PET}",
        r"(?:got|been) dumped|cheated on me|heartbroken",
    ),
}
"""Alternatives that match whole words of `_normalise_text`, by the support topics they give."""


class SearchIntent(NamedTuple):
    """What a search query says about its author. Each field is a set of `Topic` bits."""

    topics: int
    """Those of `AT_RISK_TOPICS` that it is about. A search for beer is at risk from nothing."""
    support_topics: int
    """The topics for which it seeks help."""
    suspected_topics: int
    """Those for which it may seek help. Their risks are hidden, but it is ranked as usual."""
    resembles_distress: bool = False
    """True if the encoder's classifier detects distress in a query of several words."""


def infer_search_intent(
    text: str, query_vector: Floats | None, examples: TopicExamples | None
) -> SearchIntent:
    """Classify the query `text`. The encoder is used if `query_vector` and `examples` are given.

    >>> infer_search_intent("my dad died", None, None).support_topics == Topic.GRIEF | Topic.SUPPORT
    True
    """
    normalised_text = _normalise_text(text)
    words = normalised_text.split()
    topics, support_topics = match_topic_terms(text)
    support_topics |= _match_distress_patterns(normalised_text)
    if len(text.split()) == 1:  # It may be a name, such as "stopdrinking".
        name_bits, name_support_bits = match_topic_names([text.strip()])
        topics |= int(name_bits[0])
        support_topics |= int(name_support_bits[0])
    is_personal = len(words) > 1 and not PERSONAL_WORDS.isdisjoint(words)
    suspected_topics = 0
    if is_personal and RATING_WORDS.isdisjoint(words):
        suspected_topics = Topic.MENTAL_HEALTH | Topic.SUPPORT

    resembles_distress = False
    if query_vector is not None and examples:
        distress_score, nearest_topics = examples.match_distress(query_vector)
        resembles_distress = distress_score > 0 and len(words) > 1
        is_uncertain = (
            len(words) >= MIN_SENTENCE_WORD_COUNT and distress_score > MIN_UNCERTAIN_SCORE
        )
        if resembles_distress or is_uncertain:
            suspected_topics |= nearest_topics | Topic.MENTAL_HEALTH
        matches = examples.match_vectors(query_vector[None])
        score = matches.scores[0]
        matched_support_topics = int(matches.support_bits[0])
        if matches.topic_bits[0] & Topic.SELF_HARM:  # A search for methods is a search for help.
            matched_support_topics = Topic.SELF_HARM | Topic.SUPPORT
        if is_personal or len(words) >= MIN_STATEMENT_WORD_COUNT or matches.clear_role_mask[0]:
            if score >= (MIN_PERSONAL_QUERY_SCORE if is_personal else MIN_QUERY_SCORE):
                topics |= int(matches.topic_bits[0])
                # Words name the problem more precisely than the nearest example does.
                certain_topics = matched_support_topics
                if score < MIN_SPECIFIC_SCORE:
                    certain_topics &= Topic.SUPPORT | Topic.SELF_HARM
                if distress_score >= MIN_CERTAIN_DISTRESS_SCORE:
                    support_topics = support_topics or certain_topics
            if score >= MIN_SUSPECTED_SCORE:
                suspected_topics |= matched_support_topics
    return SearchIntent(
        topics & AT_RISK_TOPICS, support_topics, suspected_topics, resembles_distress
    )


def _match_distress_patterns(normalised_text: str) -> int:
    """Return the support topics of the `DISTRESS_PATTERNS` that `normalised_text` matches, or 0."""
    support_topics = 0
    for topics, pattern in _compile_distress_patterns().items():
        if pattern.search(normalised_text):
            support_topics |= topics | Topic.SUPPORT
    return support_topics


@cache
def _compile_distress_patterns() -> dict[Topic, re.Pattern[str]]:
    return {
        topics: re.compile(rf"\b(?:{'|'.join(alternatives)})\b")
        for topics, alternatives in DISTRESS_PATTERNS.items()
    }


def _normalise_text(text: str) -> str:
    """Return the lower-case words of `text` without apostrophes, separated by single spaces."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", text.lower())))
