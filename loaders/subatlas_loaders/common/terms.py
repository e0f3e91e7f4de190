"""Tokenising and hashing of topic-search terms. Tombstones derive the same terms from a name."""

import re
import unicodedata
from functools import lru_cache
from zlib import crc32

SEARCH_TERM_PATTERN = re.compile(r"[^\W_]+")
ACCENT_OR_APOSTROPHE_PATTERN = re.compile(r"[\u0300-\u036f'\u2019]")
UNACCENTED_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th"}
    | {"\N{LATIN SMALL LETTER DOTLESS I}": "i"}
)
"""The Latin letters that Unicode does not decompose into a base letter and an accent."""

SYMBOL_PATTERN = re.compile(r"(?<=[^\W_])(?:#|\+\+?)(?![^\W_]{3})|&|(?<!\S)\.(?=[^\W\d_])")
"""Matches a symbol that is pronounced, as in C#, C++, Disney+, R&B and .NET."""
SYMBOL_SPELLINGS = {
    "#": ("sharp",),
    "++": ("pp", "plusplus"),
    "+": ("plus",),
    "&": ("n", "and", ""),
    ".": ("dot",),
}
"""How a subreddit's name, which has no symbols, may spell each. The first is the usual one."""
SYMBOL_TERM_PATTERN = re.compile(
    r"(?<![\w&])[^\W\d_](?:#|\+\+?|&[^\W\d_])(?![^\W_])|(?<!\S)\.net\b", re.IGNORECASE
)
"""Matches a term that would lose its meaning without its symbol."""


def split_words(text: str) -> list[str]:
    """Split `text` into lower-case words, without accents or apostrophes.

    >>> split_words("Pokémon: Assassin's_Creed")
    ['pokemon', 'assassins', 'creed']
    """
    text = ACCENT_OR_APOSTROPHE_PATTERN.sub("", unicodedata.normalize("NFKD", text)).lower()
    return SEARCH_TERM_PATTERN.findall(
        text if text.isascii() else text.translate(UNACCENTED_LETTERS)
    )


def split_search_words(text: str) -> list[str]:
    """Like `split_words`, but spell out the symbols that distinguish short terms.

    >>> split_search_words("C#, C++ or C for D&D, in .NET")
    ['csharp', 'cpp', 'or', 'c', 'for', 'dnd', 'in', 'dotnet']
    """
    return split_words(SYMBOL_TERM_PATTERN.sub(lambda match: _spell_symbols(match[0], 0), text))


def fold_name(text: str) -> str:
    """Return `text` in lower case, without accents or separators.

    >>> fold_name("Pokémon_GO")
    'pokemongo'
    """
    return text.lower() if text.isascii() and text.isalnum() else "".join(split_words(text))


def list_name_spellings(text: str) -> list[str]:
    """Return the distinct ways to write `text` as a folded subreddit name, the usual one first.

    >>> list_name_spellings("Personal Finance"), list_name_spellings("c++")
    (['personalfinance'], ['cpp', 'cplusplus'])
    """
    folded_text = fold_name(text)
    if not (folded_text and SYMBOL_PATTERN.search(text)):
        return [folded_text] if folded_text else []
    variant_count = max(map(len, SYMBOL_SPELLINGS.values()))
    spellings = (fold_name(_spell_symbols(text, variant)) for variant in range(variant_count))
    return list(dict.fromkeys(spellings))


def _spell_symbols(text: str, variant: int) -> str:
    """Replace each symbol in `text` by its spelling at index `variant`, or by its last one."""
    return SYMBOL_PATTERN.sub(lambda match: SYMBOL_SPELLINGS[match[0]][: variant + 1][-1], text)


def strip_plural_suffix(word: str) -> str:
    """Return the stem that the English `word` shares with its plural or singular.

    >>> [strip_plural_suffix(word) for word in ("cats", "puppies", "puppy", "watches", "chess")]
    ['cat', 'puppi', 'puppi', 'watch', 'chess']
    """
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    if len(word) > 4 and word.endswith(("ie", "che", "she", "sse", "xe", "oe")):
        return word[:-1]
    return word[:-1] + "i" if len(word) > 3 and word.endswith("y") else word


@lru_cache(2**16)
def hash_word(word: str) -> int:
    """Return the CRC-32 of the stem of the lower-case `word`, which its plural shares."""
    return crc32(strip_plural_suffix(word).encode())
