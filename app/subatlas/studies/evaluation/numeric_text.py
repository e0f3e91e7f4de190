"""Parsing of numbers that were saved as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from subatlas_loaders.common.errors import InvalidInputError

MAX_QUOTED_LENGTH = 40
AMBIGUOUS_COMMA_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
"""A number whose comma may be a decimal separator or a thousands separator."""


def parse_number(text: str) -> float:
    """Return the value of `text`, in which a comma is a decimal separator, or NaN if it has none.

    >>> [parse_number(text) for text in ("1e-3", "-0,5", "n/a")]
    [0.001, -0.5, nan]
    """
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return float("nan")


def parse_numbers(texts: Sequence[str], get_location: Callable[[int], str]) -> NDArray[np.float64]:
    """Parse `texts`. `get_location` gives the file and row of an index, for error messages.

    Raises `InvalidInputError` for a text that is not a number, and if every comma in `texts` could
    be a thousands separator.
    """
    values = np.fromiter(map(parse_number, texts), float, len(texts))
    if np.isnan(values).any():
        index = int(np.isnan(values).argmax())
        raise InvalidInputError(
            f"{get_location(index)}: {texts[index][:MAX_QUOTED_LENGTH]!r} is not a number. "
            "Write numbers such as 1234.5, with no unit or thousands separator."
        )
    comma_indices = [index for index, text in enumerate(texts) if "," in text]
    if comma_indices and all(
        AMBIGUOUS_COMMA_PATTERN.fullmatch(texts[index].strip()) for index in comma_indices
    ):
        index = comma_indices[0]
        raise InvalidInputError(
            f"{get_location(index)}: the comma in {texts[index]!r} may separate decimals or "
            "thousands. Write numbers such as 1234.5."
        )
    return values
