"""The weights of `four_term.py`, which `scripts/benchmarks/analogy_weights.py` fits.

They are not stored in a snapshot, so refitted ones apply without a rebuild.
"""

from typing import NamedTuple


class DataKind(NamedTuple):
    """The optional inputs that a snapshot has. Each combination has its own weights."""

    has_overlaps: bool
    """True if it was built from an overlap table, and False if from activity."""
    has_text: bool
    """True if it was built with a text encoder."""


DATA_KINDS = (
    DataKind(has_overlaps=False, has_text=False),
    DataKind(has_overlaps=False, has_text=True),
    DataKind(has_overlaps=True, has_text=False),
    DataKind(has_overlaps=True, has_text=True),
)

# A column for each of `DATA_KINDS`. None marks a feature that the kind lacks.
_WEIGHT_TABLE: dict[str, tuple[float | None, ...]] = {
    "intercept": (-7.63, -13.59, -12.14, -13.35),
    "category": (3.39, 2.77, 3.34, 3.08),
    "activity_a": (0.55, 0.88, 2.41, 2.14),
    "activity_b": (2.88, 1.71, -1.44, 0.07),
    "activity_c": (2.99, 3.06, 3.38, 2.94),
    "blended_b": (-12.88, -9.97, -10.74, -10.06),
    "blended_c": (1.95, -0.03, 0.79, 0.69),
    "activity_pair": (1.06, 3.93, 5.98, 5.92),
    "overlap_a": (None, None, -0.82, -0.72),
    "overlap_b": (None, None, -0.39, -0.52),
    "overlap_c": (None, None, 0.99, 1.06),
    "size_ratio": (-0.19, -0.08, -0.1, -0.18),
    "size_direction": (1.22, 1.45, 0.97, 0.86),
    "name_a": (2.68, -0.83, -0.13, -1.04),
    "name_b": (-3.86, -4.46, -3.55, -5.2),
    "name_c": (-1.56, -0.75, -1.67, -2.07),
    "name_both": (7.74, 7.81, 8.85, 7.09),
    "name_coverage": (2.93, 2.58, 2.07, 2.02),
    "name_pair": (2.12, 0.6, 1.63, 0.82),
    "text_b": (None, -0.36, None, -0.64),
    "text_c": (None, 2.68, None, -0.1),
    "text_both": (None, 13.12, None, 7.73),
    "text_pair": (None, 5.71, None, -0.54),
    "text_mismatch": (None, -1.43, None, -0.58),
}

FOUR_TERM_WEIGHTS = {
    kind: {
        name: weight for name, row in _WEIGHT_TABLE.items() if (weight := row[column]) is not None
    }
    for column, kind in enumerate(DATA_KINDS)
}
