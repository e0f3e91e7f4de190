// Converts dragging, pinching, the wheel and the keyboard into pan and zoom callbacks.
// A pixel is `[x, y]`, relative to the top left corner of the viewport element.

/** A pointer that moves no further than this is a click, not a drag. */
const DRAG_THRESHOLD_PIXELS = 5;
/** The natural logarithm of the zoom factor for each pixel of wheel movement. */
const WHEEL_ZOOM_RATE = 0.002;
/** A touchpad reports a pinch as wheel events with `ctrlKey` set, and with small deltas. */
const TOUCHPAD_PINCH_MULTIPLIER = 5;
const WHEEL_DEBOUNCE_MS = 150;
const PIXELS_PER_WHEEL_LINE = 30;
const KEY_PAN_PIXELS = 80;
const PAN_DIRECTION_BY_KEY = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
/** The zoom factor of one key press or button click. */
export const ZOOM_STEP = 2;
const ZOOM_FACTOR_BY_KEY = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP };

/** Return the pixel of a mouse or pointer `event`, relative to the element `viewport`. */
export function getEventPixel(viewport, event) {
  const { left, top } = viewport.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** Return the Euclidean distance between two pixels. */
function computeDistance([firstX, firstY], [secondX, secondY]) {
  return Math.hypot(firstX - secondX, firstY - secondY);
}

/** Return the distance between the first and the last of `pixels`, which is 0 for one pointer. */
function computePinchSpan(pixels) {
  return computeDistance(pixels[0], pixels.at(-1));
}

/** Return the midpoint of the first and the last of `pixels`. */
function computeMidpoint(pixels) {
  const [firstX, firstY] = pixels[0];
  const [lastX, lastY] = pixels.at(-1);
  return [(firstX + lastX) / 2, (firstY + lastY) / 2];
}

/**
 * Listen for pan and zoom gestures on the element `viewport`.
 * @param {HTMLElement} viewport
 * @param {object} callbacks
 * @param {Function} callbacks.onTransform Called during a gesture, with the arguments of
 *   `Camera.applyTransform`.
 * @param {() => void} callbacks.onGestureEnd Called after a gesture.
 * @param {(zoomFactor: number) => void} callbacks.onZoomKey Called for the plus and minus keys.
 */
export function addGestureListeners(viewport, callbacks) {
  addPointerListeners(viewport, callbacks);
  addWheelListener(viewport, callbacks);
  addKeyListener(viewport, callbacks);
}

/** Handle dragging with one pointer and pinching with two. */
function addPointerListeners(viewport, { onTransform, onGestureEnd }) {
  const pixelsByPointerId = new Map();
  let hasDragged = false;

  viewport.onpointerdown = (event) => {
    const isPrimaryButton = event.button === 0;
    if (!isPrimaryButton) return;
    if (!pixelsByPointerId.size) hasDragged = false;
    pixelsByPointerId.set(event.pointerId, getEventPixel(viewport, event));
  };

  // Listen on `window`, because the label under a pointer may be removed during the drag.
  addEventListener("pointermove", (event) => {
    if (!pixelsByPointerId.has(event.pointerId)) return;
    const previousPixels = [...pixelsByPointerId.values()];
    const eventPixel = getEventPixel(viewport, event);
    hasDragged ||=
      pixelsByPointerId.size > 1 ||
      computeDistance(previousPixels[0], eventPixel) > DRAG_THRESHOLD_PIXELS;
    if (!hasDragged) return;
    pixelsByPointerId.set(event.pointerId, eventPixel);
    const currentPixels = [...pixelsByPointerId.values()];
    const previousSpan = computePinchSpan(previousPixels);
    const currentSpan = computePinchSpan(currentPixels);
    const zoomFactor = previousSpan && currentSpan ? currentSpan / previousSpan : 1;
    onTransform(zoomFactor, computeMidpoint(previousPixels), computeMidpoint(currentPixels));
  });

  function handlePointerEnd({ pointerId }) {
    const wasTracked = pixelsByPointerId.delete(pointerId);
    if (wasTracked && hasDragged) onGestureEnd();
  }
  addEventListener("pointerup", handlePointerEnd);
  addEventListener("pointercancel", handlePointerEnd);

  // The browser fires a click at the end of a drag, which must not open the link under it.
  function suppressClickAfterDrag(event) {
    const isKeyboardClick = event.detail === 0;
    if (!hasDragged || isKeyboardClick) return;
    event.preventDefault();
    event.stopPropagation();
  }
  viewport.addEventListener("click", suppressClickAfterDrag, { capture: true });
}

/** Handle zooming with the wheel or a touchpad. The gesture ends after `WHEEL_DEBOUNCE_MS`. */
function addWheelListener(viewport, { onTransform, onGestureEnd }) {
  let debounceTimeoutId = null;

  function handleWheel(event) {
    event.preventDefault();
    const isInPixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL;
    const deltaPixels = event.deltaY * (isInPixels ? 1 : PIXELS_PER_WHEEL_LINE);
    const multiplier = event.ctrlKey ? TOUCHPAD_PINCH_MULTIPLIER : 1;
    const zoomFactor = Math.exp(-deltaPixels * WHEEL_ZOOM_RATE * multiplier);
    onTransform(zoomFactor, getEventPixel(viewport, event));
    clearTimeout(debounceTimeoutId);
    debounceTimeoutId = setTimeout(onGestureEnd, WHEEL_DEBOUNCE_MS);
  }
  viewport.addEventListener("wheel", handleWheel, { passive: false });
}

/** Handle panning with the arrow keys, and zooming with plus and minus. */
function addKeyListener(viewport, { onTransform, onGestureEnd, onZoomKey }) {
  viewport.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ZOOM_FACTOR_BY_KEY) {
      onZoomKey(ZOOM_FACTOR_BY_KEY[event.key]);
    } else if (event.key in PAN_DIRECTION_BY_KEY) {
      const offset = PAN_DIRECTION_BY_KEY[event.key].map((sign) => sign * KEY_PAN_PIXELS);
      onTransform(1, [0, 0], offset);
    } else {
      return;
    }
    event.preventDefault();
    onGestureEnd();
  };
}
