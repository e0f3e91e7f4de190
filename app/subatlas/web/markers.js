// Draws the map's markers on a canvas, one for each subreddit, and hit-tests them.

/**
 * @typedef {object} Marker
 * @property {import("./map.js").MapPoint} point
 * @property {?("input"|"result")} role Whether the subreddit is in the current query or its result.
 * @property {boolean} isDimmed Whether other markers are highlighted and this one is not.
 * @property {string} colour
 * @property {number} opacity
 */

const MIN_RADIUS_PIXELS = 1.6;
const MAX_RADIUS_PIXELS = 11;
const HIGHLIGHT_EXTRA_RADIUS_PIXELS = 2;
const OUTLINE_WIDTH_PIXELS = 1.5;
/** The area per marker, in square pixels, at which radii are not scaled. */
const REFERENCE_AREA_PER_MARKER = 120;
const RADIUS_SCALE_EXPONENT = 0.25;
const MIN_RADIUS_SCALE = 0.55;
const MAX_RADIUS_SCALE = 1.3;

/**
 * Return the radius of `marker` in pixels, on a map of `markerCount` markers. It grows with the
 * screen area per marker, so markers stay distinct on a phone and visible at a high zoom.
 */
export function computeMarkerRadius(marker, camera, markerCount) {
  const areaPerMarker = (camera.width * camera.height * camera.zoom ** 2) / markerCount;
  const unclampedScale = (areaPerMarker / REFERENCE_AREA_PER_MARKER) ** RADIUS_SCALE_EXPONENT;
  const scale = Math.min(Math.max(unclampedScale, MIN_RADIUS_SCALE), MAX_RADIUS_SCALE);
  const baseRadius =
    MIN_RADIUS_PIXELS + (MAX_RADIUS_PIXELS - MIN_RADIUS_PIXELS) * marker.point.relativeSize;
  return baseRadius * scale + (marker.role ? HIGHLIGHT_EXTRA_RADIUS_PIXELS : 0);
}

/** Clear `canvas` and draw `markers`, the first on top. A sensitive subreddit is a square. */
export function drawMarkers(canvas, markers, camera) {
  const { width, height } = camera;
  const deviceWidth = Math.round(width * devicePixelRatio);
  const deviceHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== deviceWidth || canvas.height !== deviceHeight) {
    canvas.width = deviceWidth;
    canvas.height = deviceHeight;
  }
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.strokeStyle = getComputedStyle(canvas).color;
  context.lineWidth = OUTLINE_WIDTH_PIXELS;
  for (const marker of markers.toReversed()) {
    const [x, y] = camera.toScreen(marker.point);
    const radius = computeMarkerRadius(marker, camera, markers.length);
    const isOffScreen = x < -radius || y < -radius || x > width + radius || y > height + radius;
    if (isOffScreen) continue;
    context.globalAlpha = marker.opacity;
    context.fillStyle = marker.colour;
    context.beginPath();
    if (marker.point.sensitive) context.rect(x - radius, y - radius, 2 * radius, 2 * radius);
    else context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
    if (marker.role) context.stroke();
  }
}

/**
 * Return the highlighted marker that covers `pixel`, or else the nearest marker whose edge is
 * within `tolerancePixels` of it, or null.
 */
export function findMarkerAt(pixel, tolerancePixels, markers, camera) {
  const [x, y] = pixel;
  let nearestMarker = null;
  let minDistance = Infinity;
  for (const marker of markers) {
    const [markerX, markerY] = camera.toScreen(marker.point);
    const distance = Math.hypot(markerX - x, markerY - y);
    const radius = computeMarkerRadius(marker, camera, markers.length);
    // A highlighted marker is drawn on top, so it has priority over a nearer one.
    if (marker.role && distance <= radius) return marker;
    if (distance < minDistance && distance <= radius + tolerancePixels) {
      nearestMarker = marker;
      minDistance = distance;
    }
  }
  return nearestMarker;
}
