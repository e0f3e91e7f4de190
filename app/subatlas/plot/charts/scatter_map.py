"""The map of subreddits, with optional zoomed insets below it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox

from subatlas.arrays import NO_INDEX, Indices, Ints, Numbers
from subatlas.plot.charts import base
from subatlas.plot.charts.labels import add_labels

MAP_ASPECT_RATIO = 1.4
MIN_MAP_HEIGHT_INCHES = 4.0
INSET_HEIGHT_INCHES = 3.1
MARKER_DIAMETERS_POINTS = np.array([2.2, 3, 4, 5.5, 7.5, 10, 13])
"""SVG defines the marker of each size once, so a few sizes keep the file small."""
REFERENCE_AREA_SQUARE_INCHES = 30
"""The area of the map at which the markers have those diameters."""
LABELS_PER_SQUARE_INCH = 1.3
CANDIDATES_PER_LABEL = 3
INSET_MARGIN_FRACTION = 0.15


@dataclass(frozen=True)
class MapChart(base.Chart):
    """A dot for each of `names`, which are in descending order of size. The arrays are aligned."""

    names: Sequence[str]
    coordinates: Numbers
    user_counts: Ints
    cluster_ids: Ints
    """`NO_INDEX` is drawn in grey."""
    cluster_names: Sequence[str]
    inset_members: Sequence[Indices] = ()
    """The indices that each inset labels. The first is the subreddit that it is named after."""

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        map_height = max(width_inches / MAP_ASPECT_RATIO, MIN_MAP_HEIGHT_INCHES)
        return width_inches, map_height + INSET_HEIGHT_INCHES * self._inset_row_count

    def draw_figure(self, figure: Figure) -> None:
        _, height = self.compute_size(figure.get_figwidth())
        inset_heights = [INSET_HEIGHT_INCHES] * self._inset_row_count
        grid = figure.add_gridspec(
            1 + len(inset_heights),
            2 if len(self.inset_members) > 1 else 1,
            height_ratios=[height - sum(inset_heights), *inset_heights],
        )
        map_axes = figure.add_subplot(grid[0, :], xticks=[], yticks=[], frame_on=False)
        insets = []
        for index, members in enumerate(self.inset_members):
            inset = figure.add_subplot(grid[grid.ncols + index], xticks=[], yticks=[])
            inset.spines[:].set_visible(True)
            name = base.format_name(self.names[members[0]])
            inset.set_title(f"{ascii_uppercase[index]}. Around {name}", loc="left")
            insets.append(inset)
        # Labels are placed in page coordinates, so the layout is computed now and then fixed.
        base.freeze_layout(figure)

        for inset, members in zip(insets, self.inset_members, strict=True):
            self._draw_inset(inset, members)
        corners = [inset.viewLim.get_points() for inset in insets]
        _set_limits(map_axes, np.vstack([self.coordinates, *corners]), margin_fraction=0.04)
        reserved_boxes = []
        for index, inset in enumerate(insets):
            reserved_boxes += _mark_region(map_axes, inset, ascii_uppercase[index])
        self._draw_overview(map_axes, reserved_boxes)

    def to_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "subreddit": self.names,
                "users": self.user_counts,
                "cluster": self.cluster_names,
                "x": self.coordinates[:, 0],
                "y": self.coordinates[:, 1],
            }
        )

    def get_tooltips(self) -> dict[str, list[str]]:
        return {
            f"dots-{size_index}": [
                f"{self.names[index]}: {self.user_counts[index]:,} users. "
                f"Cluster: {self.cluster_names[index]}"
                for index in indices
            ]
            for size_index, indices in self._indices_by_size.items()
        }

    @property
    def _inset_row_count(self) -> int:
        return math.ceil(len(self.inset_members) / 2)

    @cached_property
    def _colours(self) -> list[str]:
        return [
            base.NEUTRAL_COLOUR if cluster_id == NO_INDEX else base.get_colour(cluster_id)
            for cluster_id in self.cluster_ids.tolist()
        ]

    @cached_property
    def _indices_by_size(self) -> dict[int, Indices]:
        """The subreddits for each index into `MARKER_DIAMETERS_POINTS`, largest markers first."""
        relative_sizes = np.sqrt(self.user_counts / self.user_counts.max())
        diameters = np.interp(relative_sizes, [0, 1], MARKER_DIAMETERS_POINTS[[0, -1]])
        size_indices = abs(diameters[:, None] - MARKER_DIAMETERS_POINTS).argmin(axis=1)
        return {
            size_index: np.flatnonzero(size_indices == size_index)
            for size_index in np.unique(size_indices)[::-1].tolist()
        }

    def _draw_dots(self, axes: Axes, indices: Indices, area: float, alpha: float) -> None:
        x, y = self.coordinates[indices].T
        axes.scatter(x, y, area, [self._colours[index] for index in indices], alpha=alpha, lw=0)

    def _draw_overview(self, axes: Axes, reserved_boxes: Sequence[Bbox]) -> None:
        """Draw every subreddit. Label the largest of each cluster, and then the others by size."""
        area_square_inches = axes.bbox.width * axes.bbox.height / axes.figure.dpi**2
        area_scale = area_square_inches / REFERENCE_AREA_SQUARE_INCHES
        for size_index, indices in self._indices_by_size.items():
            self._draw_dots(
                axes, indices, area_scale * MARKER_DIAMETERS_POINTS[size_index] ** 2, alpha=0.65
            )
            axes.collections[-1].set_gid(f"dots-{size_index}")
        label_count = round(LABELS_PER_SQUARE_INCH * area_square_inches)
        largest_members = np.sort(np.unique(self.cluster_ids, return_index=True)[1])
        candidates = pd.unique(np.concatenate([largest_members, np.arange(len(self.names))]))
        candidates = candidates[: CANDIDATES_PER_LABEL * label_count]
        labels = [self.names[index] for index in candidates]
        add_labels(
            axes,
            labels,
            self.coordinates[candidates],
            label_count,
            is_detailed=False,
            reserved_boxes=reserved_boxes,
        )

    def _draw_inset(self, axes: Axes, members: Indices) -> None:
        """Draw and label `members`. The other subreddits in the region are faint."""
        _set_limits(axes, self.coordinates[members], INSET_MARGIN_FRACTION)
        lower_corner, upper_corner = axes.viewLim.get_points()
        region_mask = (self.coordinates > lower_corner) & (self.coordinates < upper_corner)
        other_indices = np.setdiff1d(np.flatnonzero(region_mask.all(axis=1)), members)
        self._draw_dots(axes, other_indices, area=8, alpha=0.25)
        self._draw_dots(axes, members, area=18, alpha=0.9)
        # After the central subreddit, the longest names are placed first: they fit least easily.
        order = np.argsort([-len(self.names[index]) for index in members[1:]], kind="stable")
        members = np.append(members[0], members[1:][order])
        labels = [self.names[index] for index in members]
        add_labels(axes, labels, self.coordinates[members], len(members), is_detailed=True)


def _set_limits(axes: Axes, coordinates: Numbers, margin_fraction: float) -> None:
    """Fit `axes` to `coordinates`, with a margin on each side."""
    extents = np.ptp(coordinates, axis=0)
    margins = margin_fraction * np.where(extents > 0, extents, 1)
    x_limits, y_limits = zip(
        coordinates.min(axis=0) - margins, coordinates.max(axis=0) + margins, strict=True
    )
    axes.set(xlim=x_limits, ylim=y_limits)


def _mark_region(map_axes: Axes, inset: Axes, letter: str) -> list[Bbox]:
    """Outline the region of `inset` on `map_axes`, and put `letter` at its upper right corner.

    Returns the boxes, in pixels, that the outline and the letter cover.
    """
    region = inset.viewLim
    outline = Rectangle(
        (region.x0, region.y0), region.width, region.height, fill=False, lw=1.2, zorder=6
    )
    map_axes.add_artist(outline)
    marker = map_axes.annotate(
        letter,
        (region.x1, region.y1),
        (2, 2),
        textcoords="offset points",
        color="white",
        weight="bold",
        bbox={"boxstyle": "square,pad=0.15", "facecolor": base.TEXT_COLOUR, "lw": 0},
        annotation_clip=False,
        zorder=6,
    )
    return [outline.get_window_extent(), marker.get_window_extent()]
