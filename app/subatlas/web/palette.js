// The map's colours, for clusters and for z-scores on an axis.

/** The same as `COLOURS` in `report/charts.py`. A test compares the two. */
// prettier-ignore
const BASE_COLOURS = [
  "#2b6a9b", "#e07b39", "#3a9679", "#c4473f", "#8468b0", "#b8921a",
  "#d16ba5", "#3aa6c0", "#7d9a35", "#8c6048", "#3f4a9c", "#667380",
];
const LEFT_POLE_COLOUR = BASE_COLOURS[0];
const RIGHT_POLE_COLOUR = BASE_COLOURS[1];
const NEUTRAL_COLOUR = "#b4bcc6";
const WHITE = "#ffffff";
const TINT_FRACTION = 0.3;

/** A map has more clusters than there are base colours, so a lighter tint of each follows. */
const CLUSTER_COLOURS = [
  ...BASE_COLOURS,
  ...BASE_COLOURS.map((colour) => interpolateColour(colour, WHITE, TINT_FRACTION)),
];

/** The absolute z-score at which a subreddit has the full colour of its pole. */
export const AXIS_SATURATION_Z = 2.5;
export const AXIS_GRADIENT = `linear-gradient(to right, ${LEFT_POLE_COLOUR}, ${NEUTRAL_COLOUR}, ${RIGHT_POLE_COLOUR})`;

/** Return the red, green and blue channels of the hexadecimal `colour`, each from 0 to 255. */
function parseHexColour(colour) {
  return colour.match(/\w\w/g).map((hexDigits) => parseInt(hexDigits, 16));
}

/** Return the CSS colour at `fraction` (0 to 1) of the way from `startColour` to `endColour`. */
function interpolateColour(startColour, endColour, fraction) {
  const endChannels = parseHexColour(endColour);
  const channels = parseHexColour(startColour).map((startValue, index) =>
    Math.round(startValue + fraction * (endChannels[index] - startValue)),
  );
  return `rgb(${channels})`;
}

/** Return the CSS colour of the cluster `clusterId`. */
export function getClusterColour(clusterId) {
  return CLUSTER_COLOURS[clusterId % CLUSTER_COLOURS.length];
}

/** Return the CSS colour of `zScore` on the diverging scale `AXIS_GRADIENT`. */
export function getAxisColour(zScore) {
  const poleColour = zScore < 0 ? LEFT_POLE_COLOUR : RIGHT_POLE_COLOUR;
  const saturation = Math.min(Math.abs(zScore) / AXIS_SATURATION_Z, 1);
  return interpolateColour(NEUTRAL_COLOUR, poleColour, saturation);
}
