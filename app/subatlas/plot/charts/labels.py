"""Greedy placement of labels beside the points of a scatter plot, without overlaps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from subatlas.arrays import Mask, Numbers
from subatlas.plot.charts import base

FONT_SIZE = 7.5
PADDING_POINTS = 1.5
DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
ADJACENT_DISTANCES_POINTS = (3,)
LEADER_DISTANCES_POINTS = (5, 11, 18, 28, 40, 55)
LEADER_SAMPLE_FRACTIONS = np.linspace(0, 1, 12)[:, None]
"""A leader line is tested for collisions at these fractions of its length."""
BACKGROUND = {"boxstyle": "square,pad=0.1", "facecolor": "white", "alpha": 0.75, "lw": 0}
LEADER_LINE = {
    "arrowstyle": "-",
    "color": base.MUTED_TEXT_COLOUR,
    "lw": 0.4,
    "shrinkA": 0,
    "shrinkB": 2,
    "patchA": None,
}


def add_labels(
    axes: Axes,
    labels: Sequence[str],
    coordinates: Numbers,
    max_count: int,
    is_detailed: bool,
    reserved_boxes: Sequence[Bbox] = (),
) -> None:
    """Label up to `max_count` of `coordinates`, in order, omitting each label that does not fit.

    If `is_detailed`, labels also avoid the points, and have leader lines. No label covers
    `reserved_boxes`, which are in pixels. The position and the limits of `axes` must be final.
    """
    points_per_pixel = base.POINTS_PER_INCH / axes.figure.dpi
    anchors = axes.transData.transform(coordinates) * points_per_pixel
    lower_corner, upper_corner = axes.bbox.get_points() * points_per_pixel
    distances = LEADER_DISTANCES_POINTS if is_detailed else ADJACENT_DISTANCES_POINTS
    directions = DIRECTIONS if is_detailed else DIRECTIONS[:2]
    gaps = np.concatenate([distance * directions for distance in distances])
    sides = np.tile(directions, (len(distances), 1))

    # A box is a row of centre x, centre y, half-width and half-height.
    text_boxes = np.array([[*(box.min + box.max), *box.size] for box in reserved_boxes])
    text_boxes = text_boxes.reshape(-1, 4) * points_per_pixel / 2
    # These are the points, and later the leader lines. Only labels must avoid them.
    mark_boxes = _create_boxes(anchors if is_detailed else anchors[:0], PADDING_POINTS)
    label_count = 0
    for label, point, anchor in zip(labels, coordinates, anchors, strict=True):
        text = base.format_name(label)
        half_size = np.array([base.measure_text_width(text, FONT_SIZE), FONT_SIZE]) / 2
        half_size += PADDING_POINTS
        centres = anchor + gaps + sides * half_size
        inside_mask = (centres - half_size >= lower_corner) & (centres + half_size <= upper_corner)
        leader_points = anchor + gaps[:, None] * LEADER_SAMPLE_FRACTIONS
        blocked_mask = _find_collisions(centres, half_size, np.vstack([text_boxes, mark_boxes]))
        if is_detailed:
            blocked_mask |= _find_collisions(leader_points, 0, text_boxes).any(axis=1)
        free_indices = np.flatnonzero(inside_mask.all(axis=1) & ~blocked_mask)
        if not len(free_indices):
            continue
        index = free_indices[0]
        # The leader line starts at the side or corner of the label that faces the point.
        leader_line = {**LEADER_LINE, "relpos": tuple((1 - sides[index]) / 2)}
        axes.annotate(
            text,
            tuple(point),
            tuple(centres[index] - anchor),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=FONT_SIZE,
            bbox=BACKGROUND,
            arrowprops=leader_line if is_detailed else None,
            zorder=4,
        )
        text_boxes = np.vstack([text_boxes, [*centres[index], *half_size]])
        if is_detailed:
            mark_boxes = np.vstack([mark_boxes, _create_boxes(leader_points[index], 0)])
        label_count += 1
        if label_count == max_count:
            return


def _create_boxes(centres: Numbers, half_size: float) -> Numbers:
    """Return a square box around each of `centres`, of shape (len(centres), 4)."""
    return np.hstack([centres, np.full(centres.shape, half_size)])


def _find_collisions(centres: Numbers, half_size: Numbers | int, boxes: Numbers) -> Mask:
    """Return whether a box of `half_size` at each of `centres` (..., 2) overlaps any of `boxes`."""
    overlap_mask = np.abs(centres[..., None, :] - boxes[:, :2]) < half_size + boxes[:, 2:]
    return np.asarray(overlap_mask.all(axis=-1).any(axis=-1))
