"""The recommender that the baseline scripts share: implicit's ALS."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares  # type: ignore
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import threadpool_limits


def fit_als(user_subreddits: csr_array) -> tuple[AlternatingLeastSquares, csr_matrix]:
    """Fit ALS on comment counts, and return the model and the confidence matrix it was fitted on.

    The model's `recommend` takes rows of that matrix as `user_items`.
    """
    confidence = csr_matrix(user_subreddits, dtype=np.float32).log1p()
    # implicit has its own thread pool, and recommends single-threaded BLAS.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=64, alpha=10, random_state=0)
        model.fit(confidence, show_progress=False)
    return model, confidence
