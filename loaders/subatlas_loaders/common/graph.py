"""The vertices and edges that every graph back end loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


class EncodedNames(Sequence[str]):
    """A sequence of UTF-8 names that are decoded on access.

    As Python strings, the users of one month would take over a gigabyte.
    """

    def __init__(self, encoded_names: NDArray[np.bytes_]) -> None:
        self._encoded_names = encoded_names

    def __len__(self) -> int:
        return len(self._encoded_names)

    def __getitem__(self, index: Any) -> Any:
        selection = self._encoded_names[index]
        return EncodedNames(selection) if isinstance(index, slice) else selection.decode()


@dataclass(frozen=True)
class InteractionGraph:
    """Users, subreddits and their edges. A vertex is an index; names keep their original case."""

    user_names: Sequence[str]
    subreddit_names: list[str]
    commented_in: csr_array
    """Comment counts, of shape (user_count, subreddit_count)."""
    interacted_with: csr_array
    """Replies in both directions, of shape (user_count, user_count). Symmetric, zero diagonal."""
