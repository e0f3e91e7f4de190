"""Removes account names from subreddits' titles and descriptions."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from subatlas_loaders.store.tombstones import (
    LINK_PREFIX,
    WITHHELD,
    is_possible_word,
    list_name_candidates,
    redact_names,
)

AccountFinder = Callable[[Collection[str]], set[str]]
"""Returns those of the given lower-case strings that are account names."""

USER_LINK_PATTERN = re.compile(r"((?<![a-z0-9])u(?:ser)?/)[a-z0-9_\\-]+", re.IGNORECASE)
"""`u/name` or `/user/name`, with Markdown's escapes. Group 1 is the prefix."""
LINK_PREFIX_PATTERN = re.compile(LINK_PREFIX, re.IGNORECASE)
NAME_MARKER_PATTERN = re.compile(r"[\d_@/:=-]")
"""A token without one of these characters has only ordinary words, and no link prefix."""
TOKEN_PATTERN = re.compile(r"\S+")
PUNCTUATION = "!\"'()*,.;?[]"
"""Characters that can surround a name in a token, and are in no name or link prefix."""


def redact_account_names(texts: Sequence[str], find_accounts: AccountFinder) -> list[str]:
    """Return `texts` without the name in any `u/` link, and without the names of accounts.

    A mention is what `redact_names` matches, so a name that could be an ordinary word counts only
    after a link prefix. Each distinct whitespace-separated token is examined once, and
    `find_accounts` is called at most once, so the cost does not depend on the number of accounts.

    >>> accounts = {"the_cat", "python"}
    >>> redact_account_names(["*The_Cat*, python, @python, u/other"], accounts.intersection)
    ['*[…]*, python, @[…], u/[…]']
    """
    tokens = {token for text in texts for token in text.split()}
    replacements = {
        token: USER_LINK_PATTERN.sub(rf"\1{WITHHELD}", token)
        for token in filter(NAME_MARKER_PATTERN.search, tokens)
    }
    candidates_by_token = {token: _list_candidates(text) for token, text in replacements.items()}
    candidates = set[str]().union(*candidates_by_token.values())
    account_names = find_accounts(candidates) if candidates else set()

    # `redact_names` compiles a pattern, so call it once for all tokens with the same names.
    tokens_by_names = defaultdict(list)
    for token, token_candidates in candidates_by_token.items():
        names = account_names.intersection(token_candidates)
        if (bare_token := token.strip(PUNCTUATION)).lower() in names:  # The common case.
            replacements[token] = token.replace(bare_token, WITHHELD)
        elif names:
            tokens_by_names[frozenset(names)].append(token)
    for name_set, matching_tokens in tokens_by_names.items():
        redacted_tokens = redact_names([replacements[token] for token in matching_tokens], name_set)
        replacements.update(zip(matching_tokens, redacted_tokens, strict=True))

    changed_tokens = {token for token, text in replacements.items() if text != token}
    return [
        text
        if changed_tokens.isdisjoint(text.split())
        else TOKEN_PATTERN.sub(lambda match: replacements.get(match[0], match[0]), text)
        for text in texts
    ]


def _list_candidates(token: str) -> tuple[str, ...]:
    """Return the lower-case substrings of `token` that would be redacted if they were names."""
    if token.isascii() and token.isalnum():  # The common case.
        return () if is_possible_word(token) else (token.lower(),)
    candidates = list_name_candidates(token)
    if LINK_PREFIX_PATTERN.search(token):
        return tuple(candidates)
    return tuple(name for name in candidates if name and not is_possible_word(name))
