// The subreddit map: loads the layout, highlights a view's result, and handles pan, zoom and hover.

import { callApi } from "./api.js";
import { Camera } from "./camera.js";
import { createLink } from "./components.js";
import { createElement, getElement } from "./dom.js";
import { formatClusterTitle, formatCount, formatSigned } from "./format.js";
import { addGestureListeners, getEventPixel, ZOOM_STEP } from "./gestures.js";
import { LabelLayer } from "./labels.js";
import { drawMarkers, findMarkerAt } from "./markers.js";
import { getAxisColour, getClusterColour } from "./palette.js";
import {
  buildSubredditUrl,
  getCurrentQuery,
  isAdultEnabled,
  navigate,
  saveToUrl,
} from "./router.js";

/**
 * @typedef {object} MapPoint A result of the route `map`, with `relativeSize` added.
 * @property {string} subreddit
 * @property {number} x
 * @property {number} y
 * @property {number} users The user count.
 * @property {number} cluster The cluster id.
 * @property {boolean} [sensitive]
 * @property {number} relativeSize The square root of `users` over the largest user count.
 */

/** The API's name for a cluster that no member can name. It gets no label and no legend item. */
const UNNAMED_CLUSTER_NAME = "Other";
/** How far outside a marker's edge a click still selects it, by pointer type. */
const HIT_TOLERANCE_PIXELS = { mouse: 5, touch: 14 };
const TOOLTIP_OFFSET_PIXELS = { x: 12, y: 16 };
const HIGHLIGHTED_OPACITY = 1;
const DEFAULT_OPACITY = 0.75;
const DIMMED_OPACITY = 0.22;

const viewport = getElement("map-viewport");
const canvas = getElement("markers");
const labelContainer = getElement("labels");
const tooltip = getElement("tooltip");
const legend = getElement("cluster-legend");
const toolbar = getElement("map-toolbar");
const statusMessage = getElement("map-status");
const camera = new Camera();
let layoutCache = { key: null, promise: null };
/** What the map displays, as `{points, markers, zScores, labelLayer}`, or null if it is empty. */
let scene = null;
/** Incremented by each render, so that an earlier one that finishes late can be discarded. */
let latestRenderId = 0;
let animationFrameId = null;

/**
 * Load the map's points, largest first, and its clusters. The result is cached until the snapshot
 * or the adult switch changes.
 * @param {{snapshot: string}} status The response of the route `status`.
 * @returns {Promise<{points: MapPoint[], clusters: object[]}>}
 */
export function loadLayout(status) {
  const key = `${status.snapshot} ${isAdultEnabled()}`;
  if (layoutCache.key !== key) {
    layoutCache = { key, promise: fetchLayout() };
    layoutCache.promise.catch(() => {
      layoutCache.key = null; // Do not cache a failure.
    });
  }
  return layoutCache.promise;
}

/** Call the route `map`, and add `relativeSize` to each point. */
async function fetchLayout() {
  const { results, clusters } = await callApi("map");
  const maxUserCount = Math.max(...results.map(({ users }) => users));
  const points = results.map((result) => ({
    ...result,
    relativeSize: Math.sqrt(result.users / maxUserCount),
  }));
  return { points, clusters };
}

/** Empty the map, cancel any pending render, and display `message`. */
export function clearMap(message) {
  latestRenderId++;
  scene = null;
  canvas.width = 0;
  labelContainer.replaceChildren();
  legend.replaceChildren();
  toolbar.hidden = true;
  statusMessage.textContent = message;
  hideTooltip();
}

export function hideTooltip() {
  tooltip.hidden = true;
  tooltip.replaceChildren();
}

/**
 * Draw the map with `viewResult` highlighted. The camera moves to the URL parameter `at`, or else
 * fits the points that are not dimmed.
 * @param {object} status The response of the route `status`.
 * @param {import("./tabs.js").ViewResult} viewResult
 */
export async function renderMap(status, viewResult) {
  const renderId = ++latestRenderId;
  const { points, clusters } = await loadLayout(status);
  if (renderId !== latestRenderId) return;
  if (!points.length) {
    clearMap("Only adult subreddits are on this map.");
    return;
  }

  const { inputNames = [], zScores } = viewResult;
  const markers = createMarkers(points, viewResult);
  const undimmedPoints = markers.filter(({ isDimmed }) => !isDimmed).map(({ point }) => point);
  const namedClusters = clusters.filter(({ name }) => name !== UNNAMED_CLUSTER_NAME);
  const labelledClusters = undimmedPoints.length < points.length ? [] : namedClusters;
  const labelLayer = new LabelLayer(labelContainer, markers, labelledClusters);
  scene = { points, markers, zScores, labelLayer };
  // When colours show z-scores, cluster labels must not use the cluster colours.
  labelContainer.classList.toggle("monochrome", Boolean(zScores));
  camera.setViewport(points, viewport.clientWidth, viewport.clientHeight);
  if (!camera.restorePosition(getCurrentQuery().get("at"))) camera.fitPoints(undimmedPoints);
  drawScene();

  legend.replaceChildren(...namedClusters.map(createLegendItem));
  toolbar.hidden = false;
  const mappedNames = new Set(points.map(({ subreddit }) => subreddit.toLowerCase()));
  const unmappedNames = inputNames.filter((name) => !mappedNames.has(name.toLowerCase()));
  statusMessage.textContent = unmappedNames.length
    ? `Not on the map: ${unmappedNames.join(", ")}.`
    : "";
}

/**
 * Create a marker for each of `points`, in descending order of priority: the inputs, the results,
 * the members of the selected cluster, and all others. The last two groups stay in order of size.
 * @param {MapPoint[]} points
 * @param {import("./tabs.js").ViewResult} viewResult
 * @returns {import("./markers.js").Marker[]}
 */
function createMarkers(points, viewResult) {
  const { inputNames = [], resultNames = [], clusterId, zScores } = viewResult;
  const highlightedNames = [...inputNames, ...resultNames].map((name) => name.toLowerCase());

  const entries = points.map((point) => {
    const nameIndex = highlightedNames.indexOf(point.subreddit.toLowerCase());
    if (nameIndex >= 0) {
      const role = nameIndex < inputNames.length ? "input" : "result";
      return { point, role, isSelected: true, sortKey: nameIndex };
    }
    const isSelected = point.cluster === clusterId;
    const sortKey = highlightedNames.length + (isSelected ? 0 : 1);
    return { point, role: null, isSelected, sortKey };
  });
  entries.sort((first, second) => first.sortKey - second.sortKey);

  // An axis colours every point, so none is dimmed.
  const shouldDimOthers = !zScores && entries.some(({ isSelected }) => isSelected);
  return entries.map(({ point, role, isSelected }) => {
    const isDimmed = shouldDimOthers && !isSelected;
    const undimmedOpacity = role ? HIGHLIGHTED_OPACITY : DEFAULT_OPACITY;
    const opacity = isDimmed ? DIMMED_OPACITY : undimmedOpacity;
    const colour = zScores
      ? getAxisColour(zScores.get(point.subreddit) ?? 0)
      : getClusterColour(point.cluster);
    return { point, role, isDimmed, opacity, colour };
  });
}

/** Create the legend's link to `cluster`. Clicking it also closes the legend. */
function createLegendItem(cluster) {
  const link = createLink({ cluster: cluster.id }, formatClusterTitle(cluster));
  link.style.setProperty("--cluster-colour", getClusterColour(cluster.id));
  link.onclick = () => {
    link.closest("details").open = false;
  };
  return createElement("li", {}, link);
}

/** Draw `scene` now, and cancel any redraw that is scheduled. */
function drawScene() {
  cancelAnimationFrame(animationFrameId);
  animationFrameId = null;
  if (!scene) return;
  drawMarkers(canvas, scene.markers, camera);
  scene.labelLayer.drawLabels(camera);
}

/** Call `Camera.applyTransform`, and schedule at most one redraw per animation frame. */
function transformCamera(zoomFactor, sourcePixel, targetPixel) {
  if (!scene) return;
  hideTooltip();
  camera.applyTransform(zoomFactor, sourcePixel, targetPixel);
  animationFrameId ??= requestAnimationFrame(drawScene);
}

/** Write the camera's position to the URL parameter `at`. */
function saveCameraPosition() {
  if (scene) saveToUrl({ at: camera.serializePosition() });
}

/** Zoom by `zoomFactor`. Zooming in also centres the first highlighted marker, if it is in view. */
function zoomCamera(zoomFactor) {
  const centrePixel = [camera.width / 2, camera.height / 2];
  const firstMarker = scene?.markers[0];
  let sourcePixel = centrePixel;
  if (zoomFactor > 1 && firstMarker?.role) {
    const [x, y] = camera.toScreen(firstMarker.point);
    const isInViewport = x >= 0 && x <= camera.width && y >= 0 && y <= camera.height;
    if (isInViewport) sourcePixel = [x, y];
  }
  transformCamera(zoomFactor, sourcePixel, centrePixel);
  saveCameraPosition();
}

/** Return the marker under the pointer of `event`, or null. A label takes priority over markers. */
function findEventMarker(event) {
  if (!scene || event.target !== canvas) return null;
  const tolerancePixels = HIT_TOLERANCE_PIXELS[event.pointerType] ?? HIT_TOLERANCE_PIXELS.mouse;
  return findMarkerAt(getEventPixel(viewport, event), tolerancePixels, scene.markers, camera);
}

/** Show the tooltip of the marker under a mouse `event`. Touch has no hover: a tap navigates. */
function updateTooltip(event) {
  const isHovering = event.pointerType === "mouse" && !event.buttons;
  const marker = isHovering ? findEventMarker(event) : null;
  canvas.classList.toggle("clickable", Boolean(marker));
  if (!marker) {
    hideTooltip();
    return;
  }
  const { subreddit, users: userCount, sensitive } = marker.point;
  const zScore = scene.zScores?.get(subreddit);
  const details = [
    formatCount(userCount, "user"),
    zScore !== undefined && `z = ${formatSigned(zScore)}`,
    sensitive && "sensitive",
  ];
  tooltip.replaceChildren(createElement("b", {}, subreddit), details.filter(Boolean).join(" · "));
  tooltip.hidden = false;
  const [x, y] = getEventPixel(viewport, event);
  tooltip.style.left = `${Math.min(x + TOOLTIP_OFFSET_PIXELS.x, camera.width - tooltip.offsetWidth)}px`;
  tooltip.style.top = `${Math.min(y + TOOLTIP_OFFSET_PIXELS.y, camera.height - tooltip.offsetHeight)}px`;
}

addGestureListeners(viewport, {
  onTransform: transformCamera,
  onGestureEnd: saveCameraPosition,
  onZoomKey: zoomCamera,
});
viewport.onpointermove = updateTooltip;
viewport.onpointerleave = hideTooltip;
canvas.onclick = (event) => {
  const marker = findEventMarker(event);
  if (marker) navigate(buildSubredditUrl(marker.point.subreddit));
};
getElement("zoom-in").onclick = () => zoomCamera(ZOOM_STEP);
getElement("zoom-out").onclick = () => zoomCamera(1 / ZOOM_STEP);
getElement("zoom-reset").onclick = () => {
  camera.fitPoints(scene.points);
  drawScene();
  saveCameraPosition();
};
new ResizeObserver(() => {
  if (scene) camera.setViewport(scene.points, viewport.clientWidth, viewport.clientHeight);
  drawScene();
}).observe(viewport);
// The markers' outline has the text colour, which depends on the colour scheme.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawScene);
