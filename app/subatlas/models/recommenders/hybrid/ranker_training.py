"""Fits the network of the `ranker` module, with the ListNet loss (Cao et al., 2007) and Adam.

A training example is one user's list of candidates, in which a held-out subreddit has a positive
gain. The loss of a list is the cross-entropy between its gains and the softmax of its logits:

    loss = -sum over candidates c of gain[c] * log(softmax(logits)[c])

The same loss over only the non-popular candidates is added to it. Popular subreddits are most of
the hits, so without that term the network would learn little about any others.

scikit-learn's networks have only pointwise losses, which ranked worse than EASE alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Indices, Mask
from subatlas.models.recommenders.hybrid.model import HybridConfig, HybridRanker
from subatlas.models.recommenders.hybrid.ranker import (
    MIN_RELATIVE_LOGIT,
    NO_UPPER_BOUND,
    RankerNetwork,
)

LISTS_PER_BATCH = 64
STATISTICS_LIST_COUNT = 2000
"""The features' means, standard deviations and upper bounds come from this many lists."""
MIN_STANDARD_DEVIATION = 1e-3
"""A feature that varies less is treated as constant, and is not scaled."""
UPPER_BOUND_RANK = 10
"""A feature's upper bound is its n-th highest value for this n, which excludes a few outliers."""

ADAM_BETA_1 = 0.9
ADAM_BETA_2 = 0.99
ADAM_EPSILON = 1e-8
WEIGHT_DECAY = 0.1
"""Decoupled from the gradient, as in AdamW."""


class RankerExamples(NamedTuple):
    """Candidate lists, padded to one length. All but `features` have shape (list_count, length)."""

    features: NDArray[np.float16]
    """Shape (list_count, length, feature_count)."""
    valid_mask: Mask
    """False for padding."""
    popular_mask: Mask
    """True for a candidate that is one of the most popular subreddits."""
    gains: Floats
    """1 / the list's ideal DCG for a held-out subreddit, and 0 for any other candidate."""
    discovery_gains: Floats
    """Like `gains`, with the popular subreddits removed from the held-out set."""


def fit_ranker(
    examples: RankerExamples,
    feature_names: list[str],
    config: HybridConfig,
    rng: np.random.Generator,
) -> HybridRanker:
    """Train the network on `examples`, whose features have the names `feature_names`.

    The first feature must be the EASE score. The initial network ranks by that feature alone, and
    is returned untrained if there are fewer lists than `config` requires.
    """
    list_count = len(examples.gains)
    feature_count = len(feature_names)
    network = _initialize_network(feature_count, config.hidden_unit_count, rng)
    upper_bounds = np.full(feature_count, NO_UPPER_BOUND)
    if list_count >= config.min_training_list_count:
        # The features of the first lists' candidates: shape (sample_size, feature_count).
        sample_mask = examples.valid_mask[:STATISTICS_LIST_COUNT]
        sample = examples.features[:STATISTICS_LIST_COUNT][sample_mask].astype(np.float32)
        means = sample.mean(axis=0)
        deviations = sample.std(axis=0)
        deviations[deviations < MIN_STANDARD_DEVIATION] = 1

        list_order = np.concatenate(
            [rng.permutation(list_count) for _ in range(config.epoch_count)]
        )
        batch_indices = np.array_split(list_order, len(list_order) // LISTS_PER_BATCH)
        batches = _iter_standardized_batches(examples, batch_indices, means, deviations)
        _run_adam(network, batches, len(batch_indices), config.learning_rate)
        network = _fold_standardization(network, means, deviations)

        # The EASE score has no upper bound, since a higher one is always better.
        other_bounds = np.sort(sample[:, 1:], axis=0)[-UPPER_BOUND_RANK]
        upper_bounds = np.append(NO_UPPER_BOUND, other_bounds)
    return HybridRanker(*network, upper_bounds, feature_names, list_count, config)


def _initialize_network(
    feature_count: int, hidden_unit_count: int, rng: np.random.Generator
) -> RankerNetwork:
    """Return a network with a random hidden layer, whose logit equals its first feature."""
    random_weights = rng.standard_normal((hidden_unit_count, feature_count), np.float32)
    return RankerNetwork(
        input_weights=random_weights / np.float32(feature_count**0.5),
        biases=np.zeros(hidden_unit_count, np.float32),
        output_weights=np.zeros(hidden_unit_count, np.float32),
        linear_weights=np.eye(feature_count, dtype=np.float32)[0],
    )


def _iter_standardized_batches(
    examples: RankerExamples, batch_indices: list[Indices], means: Floats, deviations: Floats
) -> Iterator[RankerExamples]:
    """Yield the lists at each array of `batch_indices`, with standardised float32 features."""
    for list_indices in batch_indices:
        batch = RankerExamples._make(array[list_indices] for array in examples)
        yield batch._replace(features=(batch.features.astype(np.float32) - means) / deviations)


def _run_adam(
    network: RankerNetwork, batches: Iterator[RankerExamples], step_count: int, learning_rate: float
) -> None:
    """Update `network` in place, with one step for each of the `step_count` `batches`.

    The step size decays linearly from `learning_rate` to 0.
    """
    first_moments = [np.zeros_like(parameter) for parameter in network]
    second_moments = [np.zeros_like(parameter) for parameter in network]
    for step, batch in enumerate(batches, start=1):
        # The linear decay, times Adam's bias corrections of the two moments.
        step_scale = (
            (1 - step / step_count) * (1 - ADAM_BETA_2**step) ** 0.5 / (1 - ADAM_BETA_1**step)
        )
        step_size = learning_rate * step_scale
        gradients = compute_loss_gradients(network, batch)
        for parameter, gradient, first_moment, second_moment in zip(
            network, gradients, first_moments, second_moments, strict=True
        ):
            first_moment += (1 - ADAM_BETA_1) * (gradient - first_moment)
            second_moment += (1 - ADAM_BETA_2) * (gradient**2 - second_moment)
            parameter *= 1 - step_size * WEIGHT_DECAY
            parameter -= step_size * first_moment / (np.sqrt(second_moment) + ADAM_EPSILON)


def _fold_standardization(
    network: RankerNetwork, means: Floats, deviations: Floats
) -> RankerNetwork:
    """Convert a `network` for standardised features into an equivalent one for raw features.

    The skip connection's constant term is dropped, since a softmax is invariant to it.
    """
    input_weights = network.input_weights / deviations
    return RankerNetwork(
        input_weights=input_weights,
        biases=network.biases - input_weights @ means,
        output_weights=network.output_weights,
        linear_weights=network.linear_weights / deviations,
    )


def compute_loss_gradients(network: RankerNetwork, examples: RankerExamples) -> RankerNetwork:
    """Return the gradient of the mean loss of `examples`, for each parameter of `network`."""
    list_count = len(examples.gains)

    # The forward pass, with one row for each candidate of each list.
    inputs = examples.features.reshape(-1, len(network.linear_weights))
    activations = np.maximum(inputs @ network.input_weights.T + network.biases, 0)
    logits = activations @ network.output_weights + inputs @ network.linear_weights
    logits = logits.reshape(examples.valid_mask.shape)
    exp_logits = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(min=MIN_RELATIVE_LOGIT))

    # For each of the two losses, d loss / d logit[c] = probability[c] * sum(gains) - gain[c].
    logit_gradients = np.zeros_like(exp_logits)
    for softmax_mask, gains in (
        (examples.valid_mask, examples.gains),
        (examples.valid_mask & ~examples.popular_mask, examples.discovery_gains),
    ):
        masked_exps = exp_logits * softmax_mask
        # The sum is 0 for a list in which the mask selects no candidate.
        probabilities = masked_exps / masked_exps.sum(axis=1, keepdims=True).clip(min=1e-30)
        logit_gradients += probabilities * gains.sum(axis=1, keepdims=True) - gains
    logit_gradients = logit_gradients.ravel() / list_count

    # The backward pass. The ReLU passes a gradient only where its unit is active.
    gated_gradients = (activations > 0) * logit_gradients[:, None]
    return RankerNetwork(
        input_weights=network.output_weights[:, None] * (gated_gradients.T @ inputs),
        biases=network.output_weights * gated_gradients.sum(axis=0),
        output_weights=logit_gradients @ activations,
        linear_weights=logit_gradients @ inputs,
    )
