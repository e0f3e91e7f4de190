"""Tombstones: salted hashes of forgotten users' names, and the search for those names in text."""

import fcntl
import hmac
import os
import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path

from xxhash import xxh3_64_intdigest

from subatlas_loaders.common.errors import UnreadableTombstonesError
from subatlas_loaders.common.files import fsync_path
from subatlas_loaders.common.names import normalise_name
from subatlas_loaders.common.terms import hash_word, split_words
from subatlas_loaders.store.name_rules import has_reddit_names

PROFILE_PREFIX = "u_"
"""A user's profile page is the subreddit of their name with this in front."""

FORGOTTEN_AUTHOR = "forgotten author"
"""The reason under which a forgotten user's records count as skipped."""

WITHHELD = "[…]"
"""The replacement for a redacted name or path."""

MAX_WORDS_IN_NAME = 10

# Names are hashed in lower case, so these upper-case prefixes cannot collide with one.
WORD_PREFIX = "WORD "
TERM_PREFIX = "TERM "
KEPT_WORD_PREFIX = "KEPT "
WORD = re.compile(r"[^\W\d_][^\W_]{2,}")
"""The substrings of a name that the tokeniser would accept as keywords."""

# A name as Reddit allows it, its hyphen-free runs, and a name such as `ada@host.org`.
# Valid for both `re` and Polars.
NAME_PATTERNS = (r"[\w-]+", r"[a-z0-9_-]+", r"\w+", r"[a-z0-9_]+", r"[\w-]+(?:[.@][\w-]+)*")
# A prefix that marks a word as a user name, such as `u/` or `@`. Markdown and JSON add
# backslashes, and URLs encode a slash.
LINK_PREFIX = (
    r"(?:(?<![a-z0-9])|(?<=%2f))"
    r"(?:u(?:sers?)?(?:\\?/|%2f)|u\\?_|@|author[:=]|(?:to|u|user|username)=)"
)
AUTHOR_FIELD = re.compile(r'"author"\s*:\s*(?:"([^"]*)|(\d*))')
TABLE_FIELD = re.compile(r'[^",;|\t\r\n]+')
JSON_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|[bfnrt])")


def is_possible_word(name: str) -> bool:
    """Return True if `name` could also be an ordinary word or number."""
    return name.isalpha() or name.isdigit()


def list_name_candidates(text: str) -> set[str]:
    """Return the lower-case substrings of `text` that could be a whole user name.

    >>> sorted(list_name_candidates("A-1-approved"))
    ['1', '1-approved', 'a', 'a-1', 'a-1-approved', 'approved']
    """
    text = text.lower().replace(r"\_", "_").replace(r"\-", "-").replace("%2f", "/")
    words = {word for pattern in NAME_PATTERNS for word in re.findall(pattern, text)}
    # A hyphen can be within a name, or between a name and another word.
    for parts in [word.split("-") for word in words if word.count("-") > 1]:
        words.update(
            "-".join(parts[start : start + length])
            for length in range(2, min(len(parts), MAX_WORDS_IN_NAME))
            for start in range(len(parts) - length + 1)
        )
    stripped_words = {word.strip("_-") for word in words}
    return words | stripped_words | {word.removeprefix(PROFILE_PREFIX) for word in words}


def redact_names(texts: Iterable[str], names: Collection[str]) -> list[str]:
    """Return `texts` with each mention of `names` replaced by `WITHHELD`.

    A name that could be an ordinary word or number counts only in a link.

    >>> redact_names(["python, /user/Python, the_cat, the_cat_flap"], ["python", "the_cat"])
    ['python, /user/[…], […], the_cat_flap']
    """

    def build_alternation(names: Iterable[str]) -> str:
        # Markdown may escape an underscore or a hyphen.
        patterns = (re.sub(r"_|\\-", r"\\\\?\g<0>", re.escape(name)) for name in names)
        return "|".join(sorted(patterns, key=len, reverse=True)) or "(?!)"

    non_word_names = (name for name in names if not is_possible_word(name))
    # The lookarounds exclude a longer name that contains one of `names`: that is another user.
    mention = re.compile(
        rf"({LINK_PREFIX})(?:{build_alternation(names)})(?!(?:\\?_|-)*[a-z0-9])"
        r"|(?<![a-z0-9])(?<![a-z0-9]_)(?<![a-z0-9]\\_)"
        rf"(?:{build_alternation(non_word_names)})(?!(?:\\?_)*[a-z0-9])",
        re.IGNORECASE,
    )
    return [mention.sub(rf"\1{WITHHELD}", text) for text in texts]


@dataclass(frozen=True)
class TombstoneSet:
    """The parsed tombstone file at one moment."""

    fingerprint: tuple[int, ...] = ()
    """The file's inode, size and modification time."""
    salt: bytes = b""
    hashes: dict[bytes, int] = field(default_factory=dict)
    """For each hash, the number of the last line that holds it, counted from 1."""
    count: int = 0

    def hash_key(self, key: str) -> bytes:
        return hmac.digest(self.salt, key.encode(errors="replace"), "sha256").hex().encode()

    def has_key(self, key: str) -> bool:
        return bool(self.hashes) and self.hash_key(key) in self.hashes

    def is_word_erased(self, word: str) -> bool:
        """Return True if `word` is a forgotten name that may not remain as an ordinary word."""
        if not self.has_key(word):
            return False
        return self.has_word(word) or not self.has_key(KEPT_WORD_PREFIX + word)

    def has_word(self, word: str, applied_count: int = 0) -> bool:
        return (
            self.count > applied_count
            and self.hashes.get(self.hash_key(WORD_PREFIX + word), 0) > applied_count
        )

    def has_term(self, term_hash: int, applied_count: int = 0) -> bool:
        return (
            self.count > applied_count
            and self.hashes.get(self.hash_key(f"{TERM_PREFIX}{term_hash}"), 0) > applied_count
        )


class Tombstones:
    """The append-only file `store/tombstones` in `data_directory`.

    Its first line is a salt. Each later line is the hash of a forgotten name, or of a keyword or
    topic term within one. Every method reloads the file if it has changed.
    """

    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self._path = data_directory / "store" / "tombstones"
        self._cached_set = TombstoneSet()

    @property
    def count(self) -> int:
        """The number of hashes: at least one for each forgotten user. It only grows."""
        return self._get_current_set().count

    @property
    def has_entries(self) -> bool:
        return self.count > 0

    def check_readable(self) -> None:
        """Raise `UnreadableTombstonesError` unless the file is readable or known to be absent."""
        self._get_current_set()

    def is_forgotten(self, name: str) -> bool:
        return self._get_current_set().has_key(normalise_name(name))

    def match_users(self, names: Iterable[str]) -> list[bool]:
        """Return, for each of `names`, whether it is forgotten."""
        tombstones = self._get_current_set()
        return [tombstones.has_key(normalise_name(name)) for name in names]

    def match_words(self, words: Iterable[str], applied_count: int = 0) -> list[bool]:
        """Return, for each of `words`, whether it is a forgotten name or may be part of one.

        `applied_count` is the `count` at which the keywords' text was last erased. Once `the_cat`
        is out of the text, "cat" is an ordinary word again. A whole name always matches.
        """
        tombstones = self._get_current_set()
        return [
            tombstones.is_word_erased(word) or tombstones.has_word(word, applied_count)
            for word in map(str.lower, words)
        ]

    def is_word_erased(self, word: str) -> bool:
        """Return True if the lower-case `word` is a name that `add_user` recorded as a word too."""
        return self._get_current_set().is_word_erased(word)

    def match_terms(self, term_hashes: Iterable[int], applied_count: int = 0) -> list[bool]:
        """Return, for each of `term_hashes`, whether it is a term of a forgotten name.

        Only tombstones after the first `applied_count` match, as in `match_words`.
        """
        tombstones = self._get_current_set()
        return [tombstones.has_term(term_hash, applied_count) for term_hash in term_hashes]

    def hash_record_keys(self, keys: Iterable[str]) -> list[int]:
        """Return a 64-bit hash of each key, seeded with the salt."""
        seed = xxh3_64_intdigest(self._get_current_set().salt)
        return [xxh3_64_intdigest(key.encode(), seed) for key in keys]

    def is_forgotten_profile(self, subreddit: str) -> bool:
        """Return True if `subreddit` is the profile page of a forgotten user."""
        key = normalise_name(subreddit)
        return (
            key.startswith(PROFILE_PREFIX)
            and self.is_forgotten(key.removeprefix(PROFILE_PREFIX))
            and has_reddit_names(self._data_directory)
        )

    def is_forgotten_line(self, line: str) -> bool:
        """Return True if the author of the malformed input `line` is forgotten.

        In a table row the columns may be misaligned, so every whole field is checked.
        """
        authors = ["".join(groups) for groups in AUTHOR_FIELD.findall(line)]
        if authors or line.lstrip().startswith("{"):
            return any(self.match_users(authors))
        return any(self.match_users(TABLE_FIELD.findall(line)))

    def find_names_in_text(self, text: str) -> set[str]:
        """Return the forgotten names that occur as words in `text`, in any context."""
        return set(filter(self._get_current_set().has_key, list_name_candidates(text)))

    def find_names_in_path(self, path: str) -> set[str]:
        """Return the forgotten names in `path`, even where joined to other words by `_` or `-`."""
        tokens = re.split(r"([\W_])", path.lower())
        # Words are at even indices, and separators at odd ones.
        start_indices = range(0, len(tokens), 2)
        lengths = range(1, 2 * MAX_WORDS_IN_NAME, 2)
        candidates = {
            "".join(tokens[start : start + length]) for start in start_indices for length in lengths
        }
        return set(filter(self._get_current_set().has_key, candidates))

    def is_mentioned_in(self, text: str) -> bool:
        """Return True if `text`, an input line or a path, names a forgotten user."""
        if not self.has_entries:
            return False
        if TABLE_FIELD.fullmatch(text):  # Neither JSON nor a row.
            return bool(self.find_names_in_path(text))
        variants = (text, JSON_ESCAPE.sub(" ", text))
        return self.is_forgotten_line(text) or any(
            redact_names([variant], self.find_names_in_text(variant)) != [variant]
            for variant in variants
        )

    def has_hashes(self, hashes: Iterable[bytes]) -> bool:
        stored_hashes = self._get_current_set().hashes
        return all(digest in stored_hashes for digest in hashes)

    def add_user(self, name: str, keeps_word: bool = False) -> tuple[bytes, list[bytes]]:
        """Durably record `name` as forgotten. Return the arguments for `add_hashes`.

        With `keeps_word`, a `name` that is an ordinary word stays in keywords and descriptions.
        """
        key = normalise_name(name)
        keys = [WORD_PREFIX + word for word in WORD.findall(key)]
        keys += [f"{TERM_PREFIX}{hash_word(word)}" for word in split_words(key)]
        if keeps_word and is_possible_word(key):
            keys = [KEPT_WORD_PREFIX + key]
        keys.append(key)
        with self._open_for_appending(secrets.token_hex(16).encode()) as file:
            tombstones = self._get_current_set()
            hashes = list(map(tombstones.hash_key, keys))
            self._append_hashes(file, hashes)
        return tombstones.salt, hashes

    def add_hashes(self, salt: bytes, hashes: list[bytes]) -> None:
        """Durably record one user's `hashes`. Raises `ValueError` for another `salt`."""
        with self._open_for_appending(salt) as file:
            if self._get_current_set().salt != salt:
                raise ValueError(
                    "that file has another salt. Replace this data directory with a copy of "
                    "the one that first deleted a user"
                )
            self._append_hashes(file, hashes)

    @contextmanager
    def _open_for_appending(self, default_salt: bytes) -> Iterator[FileIO]:
        """Yield the file, which gets `default_salt` if it is new, and sync it on exit.

        This locks the tombstone file alone, so it does not wait for a running build.
        """
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not self._get_current_set().salt:
                file.write(default_salt)
            yield file
            os.fsync(file.fileno())
        fsync_path(self._path.parent)

    def _append_hashes(self, file: FileIO, hashes: list[bytes]) -> None:
        if not self.has_hashes(hashes):
            # The line break goes first, to close a line that a full disk cut short.
            lines = b"".join(b"\n" + digest for digest in hashes)
            while lines:
                lines = lines[file.write(lines) :]

    def _get_current_set(self) -> TombstoneSet:
        try:
            return self._read_set()
        except OSError as error:
            raise UnreadableTombstonesError(
                f"Cannot read store/{self._path.name} in the data directory ({error.strerror}), "
                "so it is unknown who is forgotten. Give this process read access to it."
            ) from error

    def _read_set(self) -> TombstoneSet:
        try:
            status = self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            directory = self._path.parent
            # A symlink to a volume that is not mounted is no evidence of an absent file.
            if not directory.is_dir() and os.path.lexists(directory):
                raise
            return TombstoneSet()
        fingerprint = (status.st_ino, status.st_size, status.st_mtime_ns)
        tombstones = self._cached_set
        if tombstones.fingerprint != fingerprint:
            salt, *hashes = self._path.read_bytes().split() or [b""]
            lines = {digest: line for line, digest in enumerate(hashes, 1)}
            tombstones = self._cached_set = TombstoneSet(fingerprint, salt, lines, len(hashes))
        return tombstones
