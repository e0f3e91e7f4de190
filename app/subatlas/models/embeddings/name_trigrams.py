"""The character trigrams of subreddit names, for analogies such as learnpython - Python + java."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from subatlas.arrays import Floats, Indices
from subatlas.snapshot.sections import ByteStrings

Trigrams = NDArray[np.int16]

COMPARED_NAME_LENGTH = 21
"""Reddit's limit. A longer name is truncated."""
HASH_MODULUS = 32749
"""The largest prime for which a hash fits in an int16."""
BYTE_MULTIPLIERS = np.array([38**2, 38, 1], np.int32)
"""Letters and digits span fewer than 38 values each, so few of their trigrams collide."""


def hash_name_trigrams(names: ByteStrings) -> Trigrams:
    """Return the distinct trigram hashes of each of `names`, ignoring case and underscores.

    Each row has `COMPARED_NAME_LENGTH` - 2 values in ascending order, in which 0 is padding.

    >>> hashes = hash_name_trigrams(np.array([b"Ba_nana", b"banan", b"tv"]))
    >>> np.count_nonzero(hashes, axis=1).tolist(), set(hashes[0]) == set(hashes[1])
    ([3, 3, 0], True)
    """
    keys = np.strings.replace(np.strings.lower(names), b"_", b"")
    characters = keys.astype(f"S{COMPARED_NAME_LENGTH}").view(np.uint8).reshape(len(names), -1)
    windows = sliding_window_view(characters, len(BYTE_MULTIPLIERS), axis=1)
    hashes = np.sort((windows @ BYTE_MULTIPLIERS % HASH_MODULUS + 1) * (windows[..., -1] > 0))
    hashes[:, 1:] *= hashes[:, 1:] != hashes[:, :-1]
    return np.sort(hashes).astype(np.int16)


def count_trigrams_by_subset(trigrams: Trigrams, terms: Sequence[int], rows: Indices) -> Floats:
    """Count the trigrams of each of `rows` by the subset of `terms` whose names have them.

    Returns shape (2 ** len(terms), len(rows)). Bit i of a subset's index stands for `terms[i]`.

    >>> trigrams = hash_name_trigrams(np.array([b"abcd", b"bcde", b"abcdxy"]))
    >>> count_trigrams_by_subset(trigrams, [0, 1], np.array([2])).ravel().tolist()
    [2.0, 1.0, 0.0, 1.0]
    """
    subset_count = 2 ** len(terms)
    subset_by_hash = np.zeros(HASH_MODULUS + 1, np.uint8)
    for bit, term in enumerate(terms):
        subset_by_hash[trigrams[term]] |= 1 << bit
    subset_by_hash[0] = subset_count  # The padding is counted in an extra bin.
    bins = subset_by_hash.take(trigrams.take(rows, axis=0)).T * np.intp(len(rows))
    bins += np.arange(len(rows))
    counts = np.bincount(bins.ravel("K"), minlength=(subset_count + 1) * len(rows))
    return counts.reshape(subset_count + 1, len(rows))[:-1].astype(np.float32)
