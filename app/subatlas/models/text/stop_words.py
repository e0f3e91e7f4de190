"""The project's stop lists. Serving imports this module, so it must not import scikit-learn."""

_FUNCTION_WORDS = """
    a about all an and any are as at be by for from how i in is it its of on or our that the
    their this to we what where who with you your
"""
_REDDIT_WORDS = "community r reddit subreddit subreddits"
_CONTRACTIONS = """
    ain aren couldn didn doesn don hadn hasn haven isn shouldn wasn weren won wouldn
    didnt doesnt dont isnt thats youre
"""
_CONVERSATIONAL_WORDS = """
    actually did does doing edit going gonna got just know like lol lot make maybe pretty
    probably really said say sure thing things think want way yeah yes
"""

TOPIC_STOP_WORDS = frozenset(_FUNCTION_WORDS.split() + _REDDIT_WORDS.split())
"""Removed from names, descriptions and queries in topic search. The stop list of comments would
also remove possible topics, such as "fire" and "interest"."""

INFORMAL_STOP_WORDS = frozenset(_CONTRACTIONS.split() + _CONVERSATIONAL_WORDS.split())
"""Removed from comments, in addition to scikit-learn's English list, which is for edited prose. A
contraction appears as the part before its apostrophe, or without the apostrophe."""
