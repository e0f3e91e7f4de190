"""Regular expressions that classify a subreddit as adult or crude by its name.

An explicit match makes the subreddit a seed of label propagation. Other matches set its name
prior, which multiplies its score there. A `*_PATTERN` matches anywhere in the lower-case name,
and `*_WORDS` match only whole words. `lexicon` has the patterns of the other topics.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Mask

# Unambiguous as substrings. `porn` needs a qualifier or must start the name, because of EarthPorn.
EXPLICIT_PATTERN = (
    r"nsfw|gone_?wild|hentai|rule_?34|milf(?!ord)|(?:blow|hand|foot)_?job|cumshot|cocksuck|bigtit"
    r"|gangbang|deepthroat|bukkake|dildo|bdsm|cuckold|hotwife|femdom|futanari|boobs|titties|slut"
    r"|(?<!e)nudes|onlyfans|camgirl|upskirt|erotica|sexting|yiff|bondage|creampie|r4r|^hotties"
    r"|^porn|porn_?(?:vid|gif|pic|star)"
    r"|(?:amateur|gay|lesbian|trans|teen|anal|asian|ebony|furry|hardcore|homemade|sex)_?porn"
)
# As substrings, short words would match Essex, cocktails, analog and titanfall.
EXPLICIT_WORDS = r"xxx|nude|tits|titty|pussy|anal|cock|cum|horny|pawg"

# Ambiguous: these raise the name prior, and label propagation decides.
SUGGESTIVE_PATTERN = (
    r"fuck|sexy|nude|naked|boob|boner|busty|booty|pussy|panties|lingerie|fetish|kink|erotic|lewd"
    r"|ecchi|orgasm|nipple|cleavage|topless|bikini|thong|curvy|thicc|petite|babes|sissy|hookup"
    r"|swinger|penis|xxx|incest|whore|bbw|butts|spank|morbid|afterdark"
    r"|smut|(?<!no)fap|escort|hooker|diaper|girls?\w*porn"
)
SUGGESTIVE_WORDS = r"sex|ass|asses|butt|cocks|dicks?|gw|hot|dirty|naughty|thick|girls|wife|gore"

# These lower the name prior. Members of LGBT and health communities are often in adult ones too,
# which does not make those communities adult.
BENIGN_PATTERN = (
    r"lgbt|queer|gay|lesbian|dyke|bisexual|asexual|^(?:ask)?trans|mtf|ftm|nonbinary|crossdress"
    r"|_irl|advice|support|health|recovery|addict|surviv|therapy|counsel|problems|education"
)
# These negate an adult word, as in nofap and pornfree.
NEGATION_PATTERN = (
    r"^(?:no|non|not|anti|stop|quit)_?(?:porn|nsfw|fap|slut|nud)|(?<!n)sfw"
    r"|porn_?(?:free|addict|recovery)"
)

# Profanity, sexual slang and slurs, which make a name crude whatever the content. A match cannot
# cross the capital that starts a word, as in MassHitters.
CRUDE_PATTERN = (
    r"fuck|fuk[ct]|shit|cunt|bitch|ass_?hole|arsehole|wank|twat(?!er|ch|t)|piss(?!u|t)|whore(?![amp])"
    r"|slut(?!h|io)|penis(?!l|su)|vagina|pussy|boob(?!oo)|boner|titt(?:y|ies)|jizz|dildo|blowjob"
    r"|dick(?!ens|inson|ies|son|ey)|cock(?:suck|s?$)|jerk_?off|jack_?off|cuck(?!oo)|butthole"
    r"|^cum(?!m[ei]n[st]|b(?:er|ri|ia)|ul|in$)|gone_?mild|girls_?being|raping|rapist|incest(?!ap)"
    r"|nigg(?:er|a|uh)|fag(?:got|s?$)|trann(?:y|ies)|retard|tards?(?![a-z])|^tard(?![iy])"
    r"|shemale|ladyboy|dykes|wetback|towelhead|raghead|^coons?_?town|pedo(?:phil|bear)|havesex"
    r"|(?<!s)sex(?:y|iness|sells)|fetish|thots|rape_?(?:fant|kink|porn)"
)
CRUDE_WORDS = (
    r"ass|asses|arse|anus|anal|cocks?|cum|tits?|sex|sexy|horny|fap|fags?|dyke|kikes?|spics?"
    r"|chinks?|gooks?|pakis?|jap"
)
# Words, and common endings of one word with the start of the next, that contain a crude string.
# They are removed from a name before it is matched.
INNOCENT_PATTERN = re.compile(
    r"scunthorpe|penistone|(?:matsu|yama|kino|take|mori|mi|^a|^k|yo)shita|shitake|shit_?zu|cushit"
    r"|(?:\ds|sts|ics)hits|sushi|bangladeshi|shitsu|(?:engl|brit|ir|span|f)ish(?=it)|shitman|swank"
    r"|(?:moby|philip_?k)_?dick|riddick|dick_?(?:grayson|tracy|van)|van_?dyke|therapist|[cdg]raping"
    r"|(?:pea|han|hitch|game|wood|shuttle|bab|al|ad)cock|pussy_?(?:cat|willow|riot)|snigger"
    r"|retardant|(?:mus|bas?|cus|leo|pe)tard|no_fap|sex_?(?:ed|pistols|addict|and_?the)|princest"
)
# Mild enough to show, but not on a list for everybody. `porn` here is a metaphor, as in EarthPorn.
COARSE_PATTERN = (
    r"porn|(?<!s)crap|damn|bastard|douche|jerk|wtf|badass|dumbass|cringe|butts?(?![a-z])|poop|fart(?!h)"
    r"|idiot|stupid|trashy|murder|gore|morbid|creepy|freakout"
    r"|^hold_?my|watch_?people|people_?(?:die|dying|falling)|falling_?over|(?:hitt|punch)able"
    r"|fails?$|sucks$|^instant_?(?:karma|regret)|cursed|edgy|offensive(?:meme|joke|humou?r)"
    r"|dark_?(?:humou?r|joke|meme)|(?:^|_)dank|[48]chan|neckbeard|darwin_?award"
)

CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
SUGGESTIVE_PRIOR = 3.0
BENIGN_PRIOR = 0.33


@dataclass(frozen=True)
class NameMatches:
    """The evidence for one label in a list of names. Each array has shape (name_count,)."""

    explicit_mask: Mask
    """True where the name alone is sufficient for the label."""
    name_priors: NDArray[np.float64]
    """The multiplier of the subreddit's score in label propagation. 1 is neutral."""


def match_adult_names(names: Sequence[str]) -> NameMatches:
    """Match `names` against the patterns for sexual content.

    >>> names = ["AnalKnots", "analog", "nsfw_knots", "KnotPorn"]
    >>> match_adult_names(names).explicit_mask.tolist()
    [True, False, True, False]
    """
    lowercase_names = [name.lower() for name in names]
    separated_names = separate_words(names)
    explicit_mask = match_pattern(EXPLICIT_PATTERN, lowercase_names)
    explicit_mask |= match_pattern(_build_word_pattern(EXPLICIT_WORDS), separated_names)
    suggestive_mask = match_pattern(SUGGESTIVE_PATTERN, lowercase_names)
    suggestive_mask |= match_pattern(_build_word_pattern(SUGGESTIVE_WORDS), separated_names)
    negated_mask = match_pattern(NEGATION_PATTERN, lowercase_names)
    benign_mask = match_pattern(BENIGN_PATTERN, lowercase_names) | negated_mask
    # `np.select` takes the first condition that holds.
    name_priors = np.select([benign_mask, suggestive_mask], [BENIGN_PRIOR, SUGGESTIVE_PRIOR], 1)
    return NameMatches(explicit_mask & ~negated_mask, name_priors)


def match_crude_names(names: Sequence[str]) -> Mask:
    """Return the mask of the `names` that contain profanity, sexual slang or a slur.

    >>> match_crude_names(["shittyknots", "Scunthorpe", "MassHitters", "KnotPorn"]).tolist()
    [True, False, False, False]
    """
    pattern = f"{CRUDE_PATTERN}|{_build_word_pattern(CRUDE_WORDS)}"
    separated_names = separate_words(names)
    crude_mask = match_pattern(pattern, separated_names)
    crude_mask[crude_mask] = match_pattern(
        pattern,
        [INNOCENT_PATTERN.sub("_x_", separated_names[row]) for row in np.flatnonzero(crude_mask)],
    )
    return crude_mask


def separate_words(names: Sequence[str]) -> list[str]:
    """Return `names` in lower case, with an underscore at each camel-case boundary."""
    return [CAMEL_CASE_BOUNDARY.sub("_", name).lower() for name in names]


def match_pattern(pattern: str, texts: Sequence[str]) -> Mask:
    """Return the mask of the `texts` that contain a match of `pattern`."""
    search = re.compile(pattern).search
    return np.fromiter((search(text) is not None for text in texts), bool, len(texts))


def _build_word_pattern(words: str) -> str:
    """Return a pattern that matches any of the alternatives `words` between non-letters."""
    return rf"(?<![a-z])(?:{words})(?![a-z])"
