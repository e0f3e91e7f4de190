// The map's labels: links to subreddits and clusters, positioned greedily so that none overlap.

import { TOOLBAR_HEIGHT_PIXELS } from "./camera.js";
import { createLink, createSubredditLink } from "./components.js";
import { computeMarkerRadius } from "./markers.js";
import { hasTopicLabel } from "./format.js";
import { getClusterColour } from "./palette.js";

const LABEL_HEIGHT_PIXELS = 18;
const LABEL_PADDING_PIXELS = 8;
/** The width of the warning sign that `map.css` appends to a sensitive subreddit's label. */
const SENSITIVE_ICON_PIXELS = 14;
/** The width of the box around an input marker that no later label may overlap. */
const INPUT_MARKER_WIDTH_PIXELS = 10;
/** The minimum gap between a label and earlier labels, by the label's role. */
const MARGIN_PIXELS_BY_ROLE = { input: 0, result: 0, cluster: 6, other: 8 };
/** From this zoom, cluster labels are hidden, which leaves their space to subreddit labels. */
const MAX_CLUSTER_LABEL_ZOOM = 2.6;
/**
 * The viewport area, in square pixels, for each subreddit that is considered for a label. Only the
 * largest in view are, so that a tiny subreddit is not labelled merely because it is isolated.
 */
const SPARSE_MAP_AREA_PER_CANDIDATE = 1200;
const DENSE_MAP_AREA_PER_CANDIDATE = 20_000;
/** A map is dense if it has more markers than this and shows cluster labels. */
const MAX_SPARSE_MARKER_COUNT = 300;
/** A cluster label has two names only if the map has this width for each of their characters. */
const MAP_PIXELS_PER_CHARACTER = 75;

const textMeasureContext = document.createElement("canvas").getContext("2d");
textMeasureContext.font = "600 13px system-ui, sans-serif";

/** Return true if two boxes, each `{x, y, width}` about its centre, are within `margin` pixels. */
function hasOverlap(first, second, margin) {
  return (
    Math.abs(first.x - second.x) < (first.width + second.width) / 2 + margin &&
    Math.abs(first.y - second.y) < LABEL_HEIGHT_PIXELS + margin
  );
}

/** Return the label `{element, role, width}` for the link `element`. `role` is its CSS class. */
function createLabel(element, role, iconWidth = 0) {
  element.draggable = false;
  element.tabIndex = -1;
  element.classList.add(role);
  const textWidth = textMeasureContext.measureText(element.textContent).width;
  return { element, role, width: textWidth + LABEL_PADDING_PIXELS + iconWidth };
}

/** Create the label of the subreddit of a marker. */
function createMarkerLabel({ point, role, isDimmed }) {
  const link = createSubredditLink(point.subreddit);
  link.classList.toggle("sensitive", Boolean(point.sensitive));
  link.classList.toggle("dimmed", isDimmed);
  return createLabel(link, role ?? "other", point.sensitive ? SENSITIVE_ICON_PIXELS : 0);
}

/** Return the topic of `cluster`, or else as many members as suit a map of `mapWidth` pixels. */
function formatClusterLabel(cluster, mapWidth) {
  if (hasTopicLabel(cluster)) return cluster.label;
  const [firstName, secondName] = cluster.name.split(", ");
  const canFitBothNames =
    secondName && firstName.length + secondName.length <= mapWidth / MAP_PIXELS_PER_CHARACTER;
  return canFitBothNames ? `${firstName}, ${secondName} & co` : `${firstName} & co`;
}

/** Create the label of `cluster` for a map of `mapWidth` pixels. */
function createClusterLabel(cluster, mapWidth) {
  const link = createLink({ cluster: cluster.id }, formatClusterLabel(cluster, mapWidth));
  link.title = cluster.name;
  link.style.setProperty("--cluster-colour", getClusterColour(cluster.id));
  return createLabel(link, "cluster");
}

/** The label positions of one frame, in viewport pixels. Earlier labels have priority. */
class LabelLayout {
  boxesByElement = new Map();
  #occupiedBoxes = [];
  #camera;

  constructor(camera) {
    this.#camera = camera;
  }

  /** Keep later labels from overlapping `box`, which is `{x, y, width}`. */
  reserveBox(box) {
    this.#occupiedBoxes.push(box);
  }

  /** Centre `label` near `x`, at the first of `yCandidates` that is free. If none is, omit it. */
  addLabel(label, x, yCandidates) {
    const { width, height } = this.#camera;
    const margin = MARGIN_PIXELS_BY_ROLE[label.role];
    const clampedX = Math.min(Math.max(x, label.width / 2), width - label.width / 2);
    const freeBox = yCandidates
      .filter((y) => y > LABEL_HEIGHT_PIXELS / 2 && y < height - TOOLBAR_HEIGHT_PIXELS)
      .map((y) => ({ x: clampedX, y, width: label.width }))
      .find((box) => !this.#occupiedBoxes.some((occupied) => hasOverlap(box, occupied, margin)));
    if (!freeBox) return;
    this.reserveBox(freeBox);
    this.boxesByElement.set(label.element, freeBox);
  }
}

/** The labels of one scene. Each element is created once, and later frames only move it. */
export class LabelLayer {
  #container;
  #markers;
  #clusters;
  /** Maps a marker or a cluster to its label. */
  #labelCache = new Map();

  /**
   * @param {HTMLElement} container The parent of the label elements.
   * @param {import("./markers.js").Marker[]} markers In descending order of priority.
   * @param {object[]} clusters The clusters to label, as the route `map` returns them.
   */
  constructor(container, markers, clusters) {
    this.#container = container;
    this.#markers = markers;
    this.#clusters = clusters;
  }

  /** Label the inputs, results, clusters and largest other subreddits, in that order. */
  drawLabels(camera) {
    const layout = new LabelLayout(camera);
    const inputMarkers = this.#markers.filter(({ role }) => role === "input");
    const resultMarkers = this.#markers.filter(({ role }) => role === "result");
    const visibleClusters = camera.zoom < MAX_CLUSTER_LABEL_ZOOM ? this.#clusters : [];

    for (const marker of inputMarkers) this.#addMarkerLabel(layout, marker, camera);
    for (const marker of inputMarkers) {
      const [x, y] = camera.toScreen(marker.point);
      layout.reserveBox({ x, y, width: INPUT_MARKER_WIDTH_PIXELS });
    }
    for (const marker of resultMarkers) this.#addMarkerLabel(layout, marker, camera);
    for (const cluster of visibleClusters) this.#addClusterLabel(layout, cluster, camera);

    const isDense = visibleClusters.length > 0 && this.#markers.length > MAX_SPARSE_MARKER_COUNT;
    const areaPerCandidate = isDense ? DENSE_MAP_AREA_PER_CANDIDATE : SPARSE_MAP_AREA_PER_CANDIDATE;
    let remainingCandidateCount = (camera.width * camera.height) / areaPerCandidate;
    for (const marker of this.#markers) {
      if (marker.role) continue;
      const isInViewport = this.#addMarkerLabel(layout, marker, camera);
      if (isInViewport) remainingCandidateCount--;
      if (remainingCandidateCount < 0) break;
    }
    this.#updateElements(layout.boxesByElement);
  }

  /** Add the label of `marker` to `layout` if it fits. Return whether `marker` is in view. */
  #addMarkerLabel(layout, marker, camera) {
    const [x, y] = camera.toScreen(marker.point);
    if (x < 0 || x > camera.width || y < 0 || y > camera.height) return false;
    const radius = computeMarkerRadius(marker, camera, this.#markers.length);
    const offset = radius + LABEL_HEIGHT_PIXELS / 2;
    // A label goes above its marker. A highlighted marker's label may also go below.
    const yCandidates = marker.role ? [y - offset, y + offset] : [y - offset];
    layout.addLabel(this.#getCachedLabel(marker, createMarkerLabel), x, yCandidates);
    return true;
  }

  /** Add the label of `cluster` to `layout` if it fits on, above or below its centre. */
  #addClusterLabel(layout, cluster, camera) {
    const [x, y] = camera.toScreen(cluster);
    if (!(x > 0 && x < camera.width)) return;
    const label = this.#getCachedLabel(cluster, () =>
      createClusterLabel(cluster, this.#container.clientWidth),
    );
    layout.addLabel(label, x, [y, y - LABEL_HEIGHT_PIXELS, y + LABEL_HEIGHT_PIXELS]);
  }

  /** Return the label of `item`, a marker or a cluster, calling `labelFactory(item)` only once. */
  #getCachedLabel(item, labelFactory) {
    if (!this.#labelCache.has(item)) this.#labelCache.set(item, labelFactory(item));
    return this.#labelCache.get(item);
  }

  /** Show each element of `boxesByElement` at its box, and remove all other labels. */
  #updateElements(boxesByElement) {
    for (const element of [...this.#container.children]) {
      if (!boxesByElement.has(element)) element.remove();
    }
    for (const [element, { x, y }] of boxesByElement) {
      element.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) translate(-50%, -50%)`;
      if (!element.isConnected) this.#container.append(element);
    }
  }
}
