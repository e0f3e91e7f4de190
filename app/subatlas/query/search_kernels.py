"""The inner loops of topic search. The CSR arrays are those of a term-by-subreddit matrix."""

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Ints, Mask
from subatlas.kernels import kernel


@kernel
def add_weighted_rows(
    indptr: Ints, indices: Ints, data: Floats, term_rows: Ints, weights: Floats, scores: Floats
) -> None:
    """Add row `term_rows[i]` of the matrix, times `weights[i]`, to `scores`."""
    for term_index, row in enumerate(term_rows):
        for entry in range(indptr[row], indptr[row + 1]):
            scores[indices[entry]] += weights[term_index] * data[entry]


@kernel
def mark_frequent_columns(
    indptr: Ints, indices: Ints, term_rows: Ints, min_count: float, match_mask: Mask
) -> None:
    """Set `match_mask` for each column that has an entry in `min_count` or more of `term_rows`."""
    counts = np.zeros(len(match_mask), np.uint16)
    for row in term_rows:
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            counts[column] += 1
            if counts[column] >= min_count:
                match_mask[column] = True


@kernel
def estimate_scores(
    sign_bits: NDArray[np.uint64],
    query_bits: NDArray[np.uint64],
    bit_count: int,
    norms: Floats,
    priors: Floats,
) -> Floats:
    """Return cosine * `norms` + `priors` for each row, with cosines estimated from the sign bits.

    `sign_bits` has shape (len(query_bits), row_count), and `bit_count` of a row's bits are used.
    """
    distances = np.zeros(sign_bits.shape[1], np.int32)
    for word_index, query_word in enumerate(query_bits):
        words = sign_bits[word_index]
        for row in range(len(words)):
            distances[row] += _count_bits(words[row] ^ query_word)
    # cos(angle) is close to pi / 2 - angle, and the angle is pi times the differing fraction.
    right_angle = np.float32(np.pi / 2)
    angle_per_bit = np.float32(np.pi / bit_count)
    scores = np.empty(len(distances), np.float32)
    for row, distance in enumerate(distances):
        scores[row] = (right_angle - np.float32(distance) * angle_per_bit) * norms[row] + priors[
            row
        ]
    return scores


@kernel
def _count_bits(word: np.uint64) -> np.int32:
    """Return the population count of `word`. The compiler turns this idiom into one instruction."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    pair_mask = np.uint64(0x3333333333333333)
    word = (word & pair_mask) + ((word >> np.uint64(2)) & pair_mask)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int32((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
