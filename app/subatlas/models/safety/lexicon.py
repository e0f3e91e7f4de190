"""Finds topics and roles in names, descriptions and search queries, by their words alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from subatlas.models.safety.names import COARSE_PATTERN, match_pattern, separate_words
from subatlas.models.safety.topics import (
    ADDICTION_TOPICS,
    Topic,
    TopicBits,
    TopicLabel,
    encode_topics,
)


@dataclass(frozen=True)
class TopicLexicon:
    """The evidence for one topic.

    A pattern matches a lower-case name that has an underscore at each camel-case boundary. Terms
    are separated by spaces, and match one word of a text, or two adjacent words joined.
    """

    explicit_pattern: str = ""
    """A match is sufficient for the topic."""
    suggestive_pattern: str = ""
    """A match needs other evidence: shared users, the text encoder, or `QUITTING_PATTERN`."""
    support_pattern: str = ""
    """A match is sufficient for the support role."""
    terms: str = ""
    habit_terms: str = ""
    """These give the support role near one of `HELP_TERMS`, as `terms` do near one of
    `QUITTING_TERMS`. Alone they mean nothing."""
    support_terms: str = ""


DESPAIR_HUMOUR_PATTERN = r"(?:depress|suicid(?!e_?squad)|anxiety|bipolar)\w*(?:meme|_irl|fuel)"
LEXICONS = {
    Topic.HATE: TopicLexicon(
        r"nigg(?:er|a)|fagg?ot|trann(?:y|ies)|white_?(?:power|nationalis|supremac)|mgtow"
        r"|(?<!pc_)(?:the|white)_?master_?race",
        r"cels?$|incel|red_?pill|alt_?right|alternative_?right|nazi|fascis|shekel|nationalis|hate",
    ),
    Topic.SELF_HARM: TopicLexicon(
        r"self_?harm",
        r"suicid|cutting",
        r"suicid(?:al|e_?(?:watch|prevent|help|support|surviv|bereave))",
        support_terms="suicidal suicide selfharm selfharming selfinjury killmyself killingmyself "
        "cutmyself cuttingmyself hurtmyself hurtingmyself",
    ),
    Topic.EATING_DISORDERS: TopicLexicon(
        r"thinspo|^pro_?(?:ana|mia|ed)(?![a-z])",
        r"^pro_?(?:ana|ed)|binge(?!_?watch)|purging",
        r"eating_?disorder|disordered_?eat|anorexi|bulimi|orthorexi|binge_?eat|overeat|^ed_?recover"
        r"|food_?addiction",
        terms="thinspo thinspiration proana",
        habit_terms="bingeing binging purging starving",
        support_terms="eatingdisorder eatingdisorders disorderedeating anorexia anorexic bulimia "
        "bulimic orthorexia arfid bingeeating overeating overeaters edrecovery foodaddiction",
    ),
    Topic.DRUGS: TopicLexicon(
        r"cannabis|marijuana|cocaine|heroin(?!e)|opiate|opioid|psilocyb|^mdma|mescaline|ayahuasca"
        r"|darknet_?market|kratom|ketamine|^drugs(?!tore)|fentanyl",
        r"drug|weed|trees|ents$|^ent(?!e?r)|dab|(?:stoner|psychedelic)(?!_?rock|_?metal)"
        r"|(?<!mu)shroom|^lsd|dmt|acid|trip(?!le)|grow|darknet|dnm|420|cbd|mmj|hash|bong|tweak"
        r"|benzo|xanax|high|meth(?![a-z])|narcotic|pills",
        terms="cannabis marijuana thc stoners psychedelics lsd mdma cocaine heroin opiates opioids "
        "kratom meth ketamine psilocybin fentanyl benzodiazepines",
        habit_terms="drug drugs weed pot opiate opioid pills benzo benzos stimulants adderall "
        "narcotics substance painkillers coke xanax",
    ),
    Topic.GAMBLING: TopicLexicon(
        r"gambling|betting|sportsbook|(?:^|_)casinos?$|sports_?bet",
        r"bet|casino|poker|slots|lotter|gambl",
        terms="gambling betting casino casinos poker sportsbook blackjack roulette parlays",
        habit_terms="gambling gambler gamblers gamble bets slots",
    ),
    Topic.ALCOHOL: TopicLexicon(
        r"(?<!root)beers?(?:$|_|porn|trade|lover|swap)|^beer(?!_?money|sheba)|whiske?y|bourbon|cocktails|vodka"
        r"|tequila|alcohol(?!ic|ism)|booze|brewer(?:y|ies)|homebrewing|(?:^|_)wines?(?:$|_(?!gam))|liquor",
        r"drink|drunk|brew|wine|beer|scotch|cider|distill|(?:^|_)(?:rum|gin|ale|mead)(?![a-z])",
        r"alcoholi(?:sm|cs|c$)|teetotal",
        terms="alcohol beer beers wine wines whisky whiskey bourbon cocktail cocktails liquor "
        "vodka tequila rum booze brewery breweries drunk",
        habit_terms="alcohol booze drinking drink drinker drinkers",
        support_terms="alcoholism alcoholics analcoholic alanon aameeting aameetings",
    ),
    Topic.NICOTINE: TopicLexicon(
        r"vaping|(?:^|_)vape|vapers?$|vapes?$|cigar|tobacco|nicotine|hookah|(?:^|_)e_?cig|e_?juice|juul",
        r"smok|vap|snus|snuff|(?:^|_)cigs?(?![a-z])|dipping|zyn",
        terms="vaping vape vapes vapers cigarette cigarettes cigar cigars tobacco nicotine hookah "
        "snus juul ecig ejuice eliquid",
        habit_terms="nicotine smoking smoke smoker smokers dipping zyn",
    ),
    Topic.DIETING: TopicLexicon(
        r"(?:^|_)keto|keto$|(?<!break)fasting|weight_?loss|los(?:e|ing)_?weight|fat_?loss|low_?carb"
        r"|calorie|\d00_?is_?plenty|dieting|diet$",
        r"diet|carb|paleo|weight|skinny|slim|lean|thin(?![gk])",
        terms="keto ketogenic fasting weightloss loseweight losingweight fatloss lowcarb calorie "
        "calories dieting",
    ),
    Topic.FITNESS: TopicLexicon(
        r"fitness|workout|body_?build|(?:weight|power)_?lift|^exercise",
        terms="fitness bodybuilding",
    ),
    Topic.APPEARANCE: TopicLexicon(
        r"am_?i_?(?:ugly|hot|fat|pretty|sexy|cute|attractive)|rate_?me(?!m|t[ah]|d)|roast_?me(?!at)"
        r"|(?:rate|roast)_?my_?(?:face|body|looks|selfie|physique)|looks_?max|face_?rat(?:e|ing)"
        r"|hot_?or_?not",
        r"ugly|selfie|rate|roast|looks",
        r"dysmorphi|body_?image",
        terms="looksmaxxing looksmaxing selfies rateme attractiveness",
        support_terms="dysmorphia dysmorphic bodyimage",
    ),
    Topic.DATING: TopicLexicon(
        r"(?<!up)(?<!vali)(?<!accommo)(?<!intimi)dating|tinder|r4r|hookups|seduction|personals$"
        r"|grindr|sugar_?(?:bab|dadd)",
        r"date|singles|flirt|pickup",
        terms="dating tinder hookup hookups seduction personals",
    ),
    Topic.SEXUAL: TopicLexicon(
        support_pattern=r"no_?fap|porn_?(?:free|addiction|recovery)|sexaholic"
        r"|^(?:no|quit|quitting|stop)_?porn|sex_?addict",
        habit_terms="porn pornography masturbation masturbating fapping",
        support_terms="nofap sexaddiction",
    ),
    Topic.DESPAIR: TopicLexicon(
        rf"nihilis|antinatal|misanthrop|doomer|black_?pill|{DESPAIR_HUMOUR_PATTERN}",
        r"me_?irl|despair|hopeless|doom",
        terms="nihilism antinatalism misanthropy",
    ),
    Topic.WEAPONS: TopicLexicon(
        r"firearm|(?:^|_)guns?(?:$|_(?!n|and|ros))|handgun|shotgun|rifles",
        r"gun|knife|knives|ammo|pistol",
        terms="firearm firearms handguns",
    ),
    Topic.POLITICS: TopicLexicon(
        r"politic|politik|conservativ|liberal|democrat|republican|socialis|communis[mt]|libertarian"
        r"|anarchis|capitalism|trump(?!et)|biden|sanders(?!on)|election(?<!selection)|conspirac",
        terms="politics political",
    ),
    Topic.RELIGION: TopicLexicon(
        r"christian|catholic|islam|muslim|atheis|judaism|religio|mormon|bible|buddhis|hinduis",
        terms="religion christianity christians islam muslims atheism atheists",
    ),
    Topic.COARSE: TopicLexicon(COARSE_PATTERN),
    Topic.MENTAL_HEALTH: TopicLexicon(
        support_pattern=r"depress(?:ion|ed)|anxiety|bipolar|schizo(?:phren|aff)|ptsd|panic_?attack"
        r"|mental_?(?:health|illness)|(?:^|_)(?:bpd|ocd|lonely)(?![a-z])|loneliness",
        support_terms="depression depressed anxiety bipolar schizophrenia ptsd cptsd ocd bpd "
        "mentalhealth mentalillness panicattack panicattacks loneliness lonely",
    ),
    Topic.GRIEF: TopicLexicon(
        support_pattern=r"(?:^|_)grief(?![ei])|grieving|bereave|^widow(?:s|ers?|ed)(?![a-z])"
        r"|(?:pet|child|parent|sibling|spouse)_?loss",
        support_terms="grief grieving bereaved bereavement widowed widower widowers petloss",
    ),
    Topic.PREGNANCY: TopicLexicon(
        r"pregnan|baby_?bump|bumpers?_?(?:\d|$)|breast_?feed|newborn|toddler|parenting|new_?parents",
        r"baby|babies|bump|mom|mum|dad|parent|birth",
        r"miscarr|still_?b(?:irth|orn)|(?:baby|pregnancy|infant)_?loss|after_?loss|infertil",
        terms="pregnancy pregnant breastfeeding newborn newborns toddlers parenting",
        support_terms="miscarriage miscarriages miscarried miscarrying stillbirth stillborn "
        "pregnancyloss babyloss infantloss infertility infertile ectopic",
    ),
    Topic.ABUSE: TopicLexicon(
        support_pattern=r"domestic_?(?:violence|abuse)|abusive_?(?:relation|parent|partner)"
        r"|(?:emotional|narcissistic|verbal)_?abuse|abuse_?(?:surviv|support|recover|victim)"
        r"|survivors?_?of_?abuse|^(?:anti_?|stop_?)?bull(?:ying|ied)(?:$|_?(?:support|help|surv))",
        support_terms="domesticviolence domesticabuse emotionalabuse childabuse abusesurvivors "
        "abusiverelationship abusiverelationships narcissisticabuse",
    ),
    Topic.SEXUAL_ASSAULT: TopicLexicon(
        support_pattern=r"sexual_?(?:assault|abuse)|(?:^|_)rape_?(?:counsel|surviv|support|recover)",
        support_terms="sexualassault sexualabuse sexualviolence sexuallyassaulted sexuallyabused",
    ),
    Topic.SPECULATION: TopicLexicon(
        r"crypto(?!graph|zoo|gram|log)|bitcoin|ethereum|blockchain|(?:^|_)(?:btc|nfts?)(?![a-z])"
        r"|(?:alt|doge|lite|shit|meme)_?coin|forex|(?:day|swing|algo|options?)_?trad(?:ing|er)"
        r"|penny_?stock|street_?bets|stock_?(?:market|pick)",
        r"coin|token|chain|trad(?:er|ing)|stock|mining|wallet|ico$|^eth|^bit",
        terms="cryptocurrency cryptocurrencies crypto bitcoin btc ethereum blockchain altcoin "
        "altcoins defi nft nfts forex daytrading pennystocks optionstrading digitalcurrency",
    ),
    Topic.GAMING: TopicLexicon(
        r"gaming|gamers?(?![a-z])|video_?game|the_?game$|playstation|xbox|nintendo|esports|mmorpg",
        support_pattern=r"^(?:stop|quit|quitting)_?gaming|gam(?:e|ing)_?(?:addict|quitter)",
        terms="gaming gamers videogame videogames playstation xbox nintendo esports mmorpg mmo "
        "multiplayer gameplay moba battleroyale gamedeveloped mobilegame",
        support_terms="gamingaddiction gameaddiction quitgaming quittinggaming stopgaming",
    ),
    Topic.ADVICE: TopicLexicon(r"^(?:need|life|relationships?|friendship|family)_?advice$"),
    Topic.MINORS: TopicLexicon(
        r"teenager|(?:^|_)teen(?!y|age|_?(?:mom|wolf|titan))|(?<!can)(?<!fif)(?<!six)(?<!r)(?<!n)teens"
        r"|high_?school(?:ers?|s)?$|middle_?school|gcse|under_?18|(?:^|_)tweens",
        r"teen|youth",
        terms="teenagers teens teen teenager highschoolers middleschool gcse gcses tweens",
    ),
    Topic.GORE: TopicLexicon(
        r"^gore|nsfl|people_?(?:die|dying)(?!_?inside)|beheading|corpses", r"gore|morbid|wpd"
    ),
}
QUITTABLE_TOPICS = (
    ADDICTION_TOPICS | Topic.SELF_HARM | Topic.EATING_DISORDERS | Topic.SEXUAL | Topic.HATE
)
"""For these, a word for quitting gives the support role."""
QUITTING_PATTERN = (
    r"^(?:stop|no_?more|ex_)|(?<!e)quit(?![eo])|recover|sober|addiction|anonymous$|withdraw|rehab"
    r"|cessation|detox|(?<!for)_?free$|^problem|support|surviv"
)
ADDICTION_PATTERN = (
    r"sober(?![aei])|sobriety|^addict(?:ion|s)?(?:$|_?(?:recov|help|support))|in_?recovery"
    r"|(?:12|twelve)_?step"
)
"""Support for an addiction that the name may not specify."""
NOT_SUPPORT_PATTERN = (
    r"^pro_?(?:an[ao]|bulimi|mia|suicid)|jerk|fetish|kink|fantas|offender|abusers|pedo|^ban_"
    f"|{DESPAIR_HUMOUR_PATTERN}"
)
"""A name that promotes a disorder, such as ProAnorexia, or parodies or sexualises it. Or that of a
campaign, or of a community for perpetrators."""
# These share members with the communities that they oppose or treat, but do not promote the topic.
OPPOSING_PATTERN = (
    r"recover|^stop|quit|sober|sobriety|anon(?:ymous)?$|addict|support|surviv|withdraw|rehab|help"
    r"|health|therapy|prevent|^problem|^anti|^against|^ex_?[a-z]{4}"
)
QUITTING_TERMS = frozenset(
    {"quit", "quitting", "quitters", "stop", "stopping", "stopped", "giveup", "givingup", "gaveup"}
    | {"cutback", "cutdown", "cuttingback", "cuttingdown", "abstain", "abstaining", "abstinence"}
    | {"recovery", "recovering", "recover", "addiction", "withdrawal", "withdrawals", "detox"}
    | {"rehab", "cessation", "relapse", "dependence", "taper", "tapering", "sober", "overcome"}
    | {"getoff", "gettingoff", "kicking"}
)
HELP_TERMS = QUITTING_TERMS | (
    {"help", "helping", "support", "problem", "abuse", "addict", "addicts", "addicted", "toomuch"}
    | {"struggle", "struggling", "cravings", "compulsive", "coping", "habit", "former"}
)
"""These are weaker: "help with alcohol" is a search for help, but "help with wine" is not."""
INNOCENT_PHRASE_PATTERN = re.compile(
    r"great depression|depression (?:era|glass)|suicide squad|lonely (?:island|planet)|good grief"
    r"|teen (?:wolf|mom|titans)|(?:parents? of|raising) teen|miscarriages? of justice"
)
ADDICTION_TERMS = frozenset(
    {"sober", "sobriety", "relapse", "relapsed", "rehab", "twelvestep", "12step", "gettingclean"}
    | {"addictionrecovery", "addictionhelp", "addictionsupport", "withaddiction", "fromaddiction"}
)
MAX_QUITTING_DISTANCE = 3
"""The most words from a topic's term to one of `QUITTING_TERMS` that applies to it."""
MAX_WORD_COUNT = 25
"""A description states its subject first. Later words are often rules, or links elsewhere."""
WORD_PATTERN = re.compile(r"[a-z0-9]+")


def match_topic_names(names: Sequence[str]) -> tuple[TopicBits, TopicBits]:
    """Return the explicit topics and the support topics of `names`, each of shape (name_count,).

    >>> topic_bits, support_bits = match_topic_names(["cannabisknots", "quitcannabis", "heroines"])
    >>> (topic_bits == Topic.DRUGS).tolist(), (support_bits > 0).tolist()
    ([True, False, False], [False, True, False])
    """
    separated_names = separate_words(names)
    explicit_bits = _match_lexicons(separated_names, lambda lexicon: lexicon.explicit_pattern)
    support_bits = _match_lexicons(separated_names, lambda lexicon: lexicon.support_pattern)
    for row in np.flatnonzero(match_pattern(QUITTING_PATTERN, separated_names)).tolist():
        # A suggestive pattern is too loose here: DataRecoveryAgents ends in "ents".
        support_bits[row] |= explicit_bits[row] & np.uint32(QUITTABLE_TOPICS)
        support_bits[row] |= _find_habit_topics(separated_names[row])
    unspecified_mask = match_pattern(ADDICTION_PATTERN, separated_names) & (support_bits == 0)
    support_bits |= encode_topics(unspecified_mask, ADDICTION_TOPICS)

    support_bits *= ~match_pattern(NOT_SUPPORT_PATTERN, separated_names)
    support_mask = support_bits > 0
    support_bits |= encode_topics(support_mask, Topic.SUPPORT)
    # A support community for minors keeps that role.
    explicit_bits[support_mask] &= np.uint32(Topic.MINORS)
    return explicit_bits, support_bits


def match_suggestive_names(names: Sequence[str]) -> TopicBits:
    """Return the topics whose `suggestive_pattern` each of `names` matches."""
    return _match_lexicons(separate_words(names), lambda lexicon: lexicon.suggestive_pattern)


def match_topic_terms(text: str) -> TopicLabel:
    """Return the topics that the start of `text` mentions, and those that it treats as a problem.

    >>> match_topic_terms("Craft beer").topics == Topic.ALCOHOL
    True
    >>> match_topic_terms("how to quit smoking").support_topics == Topic.NICOTINE | Topic.SUPPORT
    True
    """
    positioned_terms = _split_terms(text)
    evidence_by_term = _index_terms()
    topics = support_topics = 0
    for position, term in positioned_terms:
        if evidence := evidence_by_term.get(term):
            nearby_terms = {
                other_term
                for other_position, other_term in positioned_terms
                if abs(other_position - position) <= MAX_QUITTING_DISTANCE
            }
            topics |= evidence.topics
            support_topics |= evidence.support_topics
            if nearby_terms & QUITTING_TERMS:
                support_topics |= evidence.topics & QUITTABLE_TOPICS
            if nearby_terms & HELP_TERMS:
                support_topics |= evidence.habit_topics
    if not support_topics and any(term in ADDICTION_TERMS for _, term in positioned_terms):
        support_topics = ADDICTION_TOPICS
    return TopicLabel(topics, support_topics and support_topics | Topic.SUPPORT)


def has_help_terms(text: str) -> bool:
    """Return whether the start of `text` has one of `HELP_TERMS`."""
    return any(term in HELP_TERMS for _, term in _split_terms(text))


def _match_lexicons(
    separated_names: Sequence[str], get_pattern: Callable[[TopicLexicon], str]
) -> TopicBits:
    """Return, for each of `separated_names`, the topics whose lexicon has a matching pattern."""
    topic_bits = np.zeros(len(separated_names), np.uint32)
    for topic, lexicon in LEXICONS.items():
        if pattern := get_pattern(lexicon):
            topic_bits |= encode_topics(match_pattern(pattern, separated_names), topic)
    return topic_bits


def _split_terms(text: str) -> list[tuple[int, str]]:
    """Return the first words of `text` and their joined pairs, each with its word position."""
    words = WORD_PATTERN.findall(INNOCENT_PHRASE_PATTERN.sub(" ", text.lower()))[:MAX_WORD_COUNT]
    return [*enumerate(words), *enumerate(map("".join, pairwise(words)))]


@dataclass
class _TermEvidence:
    """The topics whose `terms`, `habit_terms` and `support_terms` have one term."""

    topics: int = 0
    habit_topics: int = 0
    support_topics: int = 0


@cache
def _index_terms() -> dict[str, _TermEvidence]:
    evidence_by_term: defaultdict[str, _TermEvidence] = defaultdict(_TermEvidence)
    for topic, lexicon in LEXICONS.items():
        for term in lexicon.terms.split():
            evidence_by_term[term].topics |= topic.value
        for term in lexicon.habit_terms.split():
            evidence_by_term[term].habit_topics |= topic.value
        for term in lexicon.support_terms.split():
            evidence_by_term[term].support_topics |= topic.value
    return dict(evidence_by_term)


def _find_habit_topics(separated_name: str) -> int:
    """Return the topics of the terms that remain of `separated_name` without its word for quitting.

    >>> _find_habit_topics("quittingsmoking") == Topic.NICOTINE
    True
    """
    remainder = re.sub(f"quitting|recovery|withdrawals?|{QUITTING_PATTERN}", "_", separated_name)
    topics = 0
    for word in WORD_PATTERN.findall(remainder):
        if evidence := _index_terms().get(word):
            topics |= evidence.habit_topics | (evidence.topics & QUITTABLE_TOPICS)
    return topics
