// The transform from map coordinates (y points up) to viewport pixels (y points down).

const MIN_ZOOM = 0.7;
const MAX_ZOOM = 80;
/** The highest zoom that `fitPoints` selects. */
const MAX_FIT_ZOOM = 10;
/** The margin around fitted points, for their labels. */
const FIT_PADDING_PIXELS = 34;
/** In a small viewport the padding shrinks, so that fitted points span at least these fractions. */
const MIN_FIT_WIDTH_FRACTION = 0.85;
const MIN_FIT_HEIGHT_FRACTION = 0.5;
const SERIALIZED_DECIMAL_COUNT = 3;
/** The height of the toolbar that covers the bottom of the viewport. */
export const TOOLBAR_HEIGHT_PIXELS = 48;

/** Return `value` limited to the range from `min` to `max`. */
function clampValue(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Return the bounding box of `points`, in map coordinates. */
function computeBounds(points) {
  const xValues = points.map(({ x }) => x);
  const yValues = points.map(({ y }) => y);
  return {
    left: Math.min(...xValues),
    right: Math.max(...xValues),
    bottom: Math.min(...yValues),
    top: Math.max(...yValues),
  };
}

/** The visible part of the map. Call `setViewport` before any other method. */
export class Camera {
  /** The map coordinates at the centre of the viewport. */
  x = 0;
  y = 0;
  /** At a zoom of 1, the whole map fits in the viewport. */
  zoom = 1;
  /** The size of the viewport in CSS pixels. */
  width = 1;
  height = 1;
  #mapBounds = null;
  /** Pixels per map unit at a zoom of 1. */
  #baseScale = 1;

  /** Set the viewport's `width` and `height` in pixels, for a map whose points are `allPoints`. */
  setViewport(allPoints, width, height) {
    this.width = width;
    this.height = height;
    this.#mapBounds = computeBounds(allPoints);
    // The limit keeps the scale finite when all points coincide.
    this.#baseScale = Math.min(this.#computeFitScale(this.#mapBounds), width);
  }

  /** Pixels per map unit at the current zoom. */
  get scale() {
    return this.#baseScale * this.zoom;
  }

  /** Convert a point in map coordinates to `[x, y]` in viewport pixels. */
  toScreen({ x, y }) {
    return [
      this.width / 2 + (x - this.x) * this.scale,
      this.height / 2 - (y - this.y) * this.scale,
    ];
  }

  /** Centre on `x` and `y` at `zoom`. The centre is clamped to the map, to keep the map in view. */
  moveTo(x, y, zoom) {
    const { left, right, bottom, top } = this.#mapBounds;
    this.x = clampValue(x, left, right);
    this.y = clampValue(y, bottom, top);
    this.zoom = clampValue(zoom, MIN_ZOOM, MAX_ZOOM);
  }

  /** Pan and zoom so that `points` fill the part of the viewport above the toolbar. */
  fitPoints(points) {
    const bounds = computeBounds(points);
    const zoom = Math.min(this.#computeFitScale(bounds) / this.#baseScale, MAX_FIT_ZOOM);
    const toolbarOffset = TOOLBAR_HEIGHT_PIXELS / 2 / (this.#baseScale * zoom);
    const centreX = (bounds.left + bounds.right) / 2;
    const centreY = (bounds.bottom + bounds.top) / 2;
    this.moveTo(centreX, centreY - toolbarOffset, zoom);
  }

  /**
   * Multiply the zoom by `zoomFactor`, and pan so that the map position at `sourcePixel` moves to
   * `targetPixel`. Both pixels are `[x, y]`.
   */
  applyTransform(zoomFactor, sourcePixel, targetPixel = sourcePixel) {
    const newZoom = clampValue(this.zoom * zoomFactor, MIN_ZOOM, MAX_ZOOM);
    const newScale = this.#baseScale * newZoom;
    // The position's offset from the centre in map units, before minus after.
    const computeShift = (axis, viewportSize) =>
      (sourcePixel[axis] - viewportSize / 2) / this.scale -
      (targetPixel[axis] - viewportSize / 2) / newScale;
    this.moveTo(
      this.x + computeShift(0, this.width),
      this.y - computeShift(1, this.height),
      newZoom,
    );
  }

  /** Return the position as "x_y_zoom", the format of the URL parameter `at`. */
  serializePosition() {
    const values = [this.x, this.y, this.zoom];
    return values.map((value) => Number(value.toFixed(SERIALIZED_DECIMAL_COUNT))).join("_");
  }

  /** Move to `text`, a result of `serializePosition`. Return false if it is null or invalid. */
  restorePosition(text) {
    const values = (text ?? "").split("_").map(parseFloat);
    const isValid = values.length === 3 && values.every(Number.isFinite);
    if (isValid) this.moveTo(...values);
    return isValid;
  }

  /** Return the pixels per map unit at which a bounding box fills the padded viewport. */
  #computeFitScale({ left, right, bottom, top }) {
    const availableWidth = Math.max(
      this.width - 2 * FIT_PADDING_PIXELS,
      this.width * MIN_FIT_WIDTH_FRACTION,
    );
    const availableHeight = Math.max(
      this.height - TOOLBAR_HEIGHT_PIXELS - 2 * FIT_PADDING_PIXELS,
      this.height * MIN_FIT_HEIGHT_FRACTION,
    );
    return Math.min(availableWidth / (right - left), availableHeight / (top - bottom));
  }
}
