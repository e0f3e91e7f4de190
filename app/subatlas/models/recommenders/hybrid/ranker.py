"""The second stage: a neural network that scores each candidate from its features.

It has one ReLU hidden layer and a linear skip connection. For a candidate's feature vector x,

    logit = output_weights @ relu(input_weights @ x + biases) + linear_weights @ x

A softmax over one user's candidates gives the probability that each is the next one that the user
joins. `ranker_training` fits the parameters.
"""

from typing import NamedTuple

import numpy as np

from subatlas.arrays import Floats, Ints
from subatlas.errors import NoSnapshot
from subatlas.kernels import as_readonly, kernel
from subatlas.models.recommenders.hybrid.model import HybridRanker

NO_UPPER_BOUND = np.finfo(np.float32).max
MIN_RELATIVE_LOGIT = -30
"""A logit is clipped to this, relative to its list's maximum, so that no probability is 0."""


class RankerNetwork(NamedTuple):
    """The network's parameters, in a form that kernels accept."""

    input_weights: Floats
    """Shape (hidden_unit_count, feature_count)."""
    biases: Floats
    """Shape (hidden_unit_count,)."""
    output_weights: Floats
    """Shape (hidden_unit_count,)."""
    linear_weights: Floats
    """Shape (feature_count,)."""

    @staticmethod
    def from_section(ranker: HybridRanker, feature_names: list[str]) -> "RankerNetwork":
        """Return the network of `ranker`, with its inputs in the order of `feature_names`.

        A feature that `ranker` was not trained on gets zero weights. Raises `NoSnapshot` if
        `ranker` was trained on a feature that is not in `feature_names`.
        """
        if unknown_names := set(ranker.feature_names) - set(feature_names):
            raise NoSnapshot(
                f"The snapshot's hybrid model uses the feature {unknown_names.pop()!r}, which this "
                "version of subatlas does not have. Upgrade subatlas, or run `subatlas build`."
            )
        # One one-hot row for each trained feature, which moves its weights to its new column.
        new_columns = [feature_names.index(name) for name in ranker.feature_names]
        selection_matrix = np.eye(len(feature_names))[new_columns]
        return RankerNetwork(
            as_readonly(ranker.input_weights @ selection_matrix, np.float32),
            as_readonly(ranker.biases, np.float32),
            as_readonly(ranker.output_weights, np.float32),
            as_readonly(ranker.linear_weights @ selection_matrix, np.float32),
        )


def get_feature_upper_bounds(ranker: HybridRanker, feature_names: list[str]) -> Floats:
    """Return the upper bound of each of `feature_names`, with shape (len(feature_names), 1)."""
    upper_bounds = dict(
        zip(ranker.feature_names, ranker.feature_upper_bounds.tolist(), strict=True)
    )
    return np.array(
        [[upper_bounds.get(name, NO_UPPER_BOUND)] for name in feature_names], np.float32
    )


@kernel
def predict(network: RankerNetwork, features: Floats) -> tuple[Floats, Floats]:
    """Run the forward pass on `features`, of shape (feature_count, candidate_count).

    Returns the softmax probabilities, of shape (candidate_count,), and the hidden layer's values
    before the ReLU, of shape (hidden_unit_count, candidate_count).
    """
    candidate_count = features.shape[1]
    logits = np.zeros(candidate_count, np.float32)
    preactivations = np.empty((len(network.biases), candidate_count), np.float32)

    # The skip connection.
    for feature, weight in enumerate(network.linear_weights):
        for column in range(candidate_count):
            logits[column] += weight * features[feature, column]

    # The hidden layer, one unit at a time.
    for unit, bias in enumerate(network.biases):
        unit_values = preactivations[unit]
        unit_values[:] = bias
        for feature, weight in enumerate(network.input_weights[unit]):
            feature_values = features[feature]
            for column in range(candidate_count):
                unit_values[column] += weight * feature_values[column]
        for column in range(candidate_count):
            logits[column] += network.output_weights[unit] * max(unit_values[column], np.float32(0))

    # The softmax, in place. Subtracting the maximum prevents overflow.
    max_logit = logits.max()
    for column in range(candidate_count):
        logits[column] = np.exp(max(logits[column] - max_logit, np.float32(MIN_RELATIVE_LOGIT)))
    return logits / logits.sum(), preactivations


@kernel
def compute_input_gradients(
    network: RankerNetwork, preactivations: Floats, candidate_indices: Ints
) -> Floats:
    """Return the gradient of the logit with respect to the features, for some of the candidates.

    `preactivations` is the second result of `predict`, and `candidate_indices` selects its columns.
    The result has shape (len(candidate_indices), feature_count).
    """
    gradients = np.empty((len(candidate_indices), len(network.linear_weights)), np.float32)
    for row, candidate_index in enumerate(candidate_indices):
        for feature, weight in enumerate(network.linear_weights):
            gradients[row, feature] = weight
        for unit, output_weight in enumerate(network.output_weights):
            if preactivations[unit, candidate_index] > 0:  # The ReLU's derivative is 1, or else 0.
                for feature, weight in enumerate(network.input_weights[unit]):
                    gradients[row, feature] += output_weight * weight
    return gradients
