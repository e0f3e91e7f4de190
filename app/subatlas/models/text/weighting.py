"""The term weight that keywords and topic search share. Serving imports this module."""

import numpy as np

from subatlas.arrays import Floats, Numbers


def compute_idf(document_frequencies: Numbers, document_count: int) -> Floats:
    """Return the smoothed inverse document frequency of each term, as scikit-learn defines it.

    It is 1 + log((1 + `document_count`) / (1 + number of documents that have the term)).

    >>> compute_idf(np.array([9]), document_count=9).tolist()
    [1.0]
    """
    return np.asarray(1 + np.log((1.0 + document_count) / (1.0 + document_frequencies)), np.float32)
