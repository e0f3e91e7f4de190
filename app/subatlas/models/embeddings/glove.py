"""GloVe (Pennington et al., 2014), fitted by AdaGrad on random batches of the non-zero entries.

For a co-occurrence matrix X, it minimises the sum over the non-zero entries (i, j) of

    f(X[i, j]) * (w[i] . c[j] + b[i] + d[j] - log X[i, j]) ** 2

where f(x) = min(x / X_MAX, 1) ** WEIGHT_EXPONENT. As in the paper, w and b are the vectors and
biases of the rows ("words"), and c and d those of the columns ("contexts").
"""

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices, get_entry_rows, replace_values

X_MAX = 100
WEIGHT_EXPONENT = 0.75
LEARNING_RATE = 0.15
BATCH_COUNT = 8
ENTRIES_PER_BLOCK = 512
"""Small enough that the vectors of one block of entries fit in the CPU cache."""


def fit_glove(
    counts: csr_array, dimension_count: int, epoch_count: int, rng: np.random.Generator
) -> tuple[Floats, list[float]]:
    """Fit GloVe on the square matrix `counts`.

    Returns the vectors w + c, of shape (row_count, dimension_count), and the mean loss per entry
    during each epoch.
    """
    words = _GloveFactors(counts.shape[0], dimension_count, rng)
    contexts = _GloveFactors(counts.shape[0], dimension_count, rng)
    batches = _split_into_batches(counts, rng)
    losses = []
    for _ in range(epoch_count):
        batch_order = rng.permutation(len(batches))
        total_loss = sum(_train_batch(batches[index], words, contexts) for index in batch_order)
        losses.append(total_loss / counts.nnz)
    return words.vectors.values + contexts.vectors.values, losses


class _AdaGradParameter:
    """An array of parameters, with the sum of the squared past gradients of each."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._squared_gradient_sums = np.ones_like(values)

    def apply_gradient(self, gradient: Floats) -> None:
        """Subtract `LEARNING_RATE` * `gradient` / sqrt(sum of squared gradients) from `values`.

        `gradient` is overwritten, because allocating arrays of this size is slow.
        """
        buffer = np.square(gradient)
        self._squared_gradient_sums += buffer
        gradient /= np.sqrt(self._squared_gradient_sums, out=buffer)
        gradient *= LEARNING_RATE
        self.values -= gradient


class _GloveFactors:
    """The vectors and biases of either the rows or the columns of X."""

    def __init__(self, row_count: int, dimension_count: int, rng: np.random.Generator) -> None:
        uniform_values = rng.random((row_count, dimension_count), dtype=np.float32)
        self.vectors = _AdaGradParameter((uniform_values - 0.5) / dimension_count)
        self.biases = _AdaGradParameter(np.zeros(row_count, np.float32))


def _split_into_batches(counts: csr_array, rng: np.random.Generator) -> list[csr_array]:
    """Partition the entries of `counts` at random into up to `BATCH_COUNT` same-shape matrices."""
    rows = get_entry_rows(counts)
    values = counts.data.astype(np.float32)
    return [
        csr_array((values[entries], (rows[entries], counts.indices[entries])), shape=counts.shape)
        for entries in np.array_split(rng.permutation(counts.nnz), min(BATCH_COUNT, counts.nnz))
    ]


def _train_batch(batch: csr_array, words: _GloveFactors, contexts: _GloveFactors) -> float:
    """Take one gradient step on the entries of `batch`. Returns their loss before the step."""
    rows = get_entry_rows(batch)
    columns = batch.indices
    products = _compute_dot_products(words.vectors.values, rows, contexts.vectors.values, columns)
    biases = words.biases.values[rows] + contexts.biases.values[columns]
    errors = products + biases - np.log(batch.data)
    weights = np.minimum(batch.data / X_MAX, 1) ** WEIGHT_EXPONENT
    weighted_errors = replace_values(batch, weights * errors)

    # With E = `weighted_errors`, the gradients are E @ c for w, E' @ w for c, and the row and
    # column sums of E for the biases, up to a factor of 2. Compute both products before any update.
    word_gradient = weighted_errors @ contexts.vectors.values
    context_gradient = weighted_errors.T @ words.vectors.values
    words.vectors.apply_gradient(word_gradient)
    contexts.vectors.apply_gradient(context_gradient)
    words.biases.apply_gradient(weighted_errors.sum(axis=1))
    contexts.biases.apply_gradient(weighted_errors.sum(axis=0))
    return float((weighted_errors.data * errors).sum())


def _compute_dot_products(
    word_vectors: Floats, rows: Indices, context_vectors: Floats, columns: Indices
) -> Floats:
    """Return `word_vectors[rows[n]] . context_vectors[columns[n]]` for each entry n."""
    products = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), ENTRIES_PER_BLOCK):
        block = slice(start, start + ENTRIES_PER_BLOCK)
        word_block = word_vectors.take(rows[block], axis=0)
        context_block = context_vectors.take(columns[block], axis=0)
        products[block] = np.einsum("ij,ij->i", word_block, context_block)
    return products
