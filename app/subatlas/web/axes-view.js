// The Axes view: every subreddit's z-score on an axis between a left and a right pole.

import { callApi, isStaticSite } from "./api.js";
import {
  createButton,
  createColumns,
  createForm,
  createHeading,
  createNote,
  createRanking,
  createSection,
  createShowMoreButton,
  createTextField,
  getRequestedRowCount,
} from "./components.js";
import { createElement } from "./dom.js";
import { formatCount, formatSigned } from "./format.js";
import { ApiError } from "./http.js";
import { normalizeSubredditName, parseNameList, resolveNameLists } from "./names.js";
import { AXIS_GRADIENT, AXIS_SATURATION_Z } from "./palette.js";
import { buildUrl, getCurrentQuery, navigate, updateQuery } from "./router.js";

const PAGE_SIZE = 10;
/** The API's `expand` parameter when the visitor turns on the expansion of the poles. */
const EXPANSION_PAIR_COUNT = 10;
const Z_SCORE_COLUMN = { valueTitle: "z", formatValue: ({ z }) => formatSigned(z) };

/** @type {import("./tabs.js").View} */
export const axesView = {
  title: "Axes",
  parameters: ["left", "right"],
  requiredFeature: "svd",
  introduction:
    "Place every subreddit between two poles, such as young and old. " +
    "Several pairs, with commas between, give a steadier axis.",

  buildExamples: ({ namePairs }) =>
    namePairs.map(([left, right]) => ({
      label: `${left} ↔ ${right}`,
      parameters: { left, right },
    })),

  createForms(query) {
    const createPoleField = (id, label) =>
      createTextField({ id, label, placeholder: "Subreddits", value: query.getAll(id).join(", ") });
    async function handleSubmit(leftText, rightText) {
      const [left, right] = await Promise.all([parseNameList(leftText), parseNameList(rightText)]);
      navigate(buildUrl({ left, right, expand: getCurrentQuery().getAll("expand"), view: "axes" }));
    }
    const fields = [createPoleField("left", "Left pole"), createPoleField("right", "Right pole")];
    return [createForm("Place", fields, handleSubmit)];
  },

  async renderResult(query) {
    const [left, right] = await resolveNameLists(query.getAll("left"), query.getAll("right"));
    if (left.length !== right.length) {
      throw new ApiError("Give each pole as many names as the other.");
    }
    const isExpanded = query.has("expand") && !isStaticSite;
    // `results` run from the right pole to the left pole.
    const { results, pairs, agreement, expansion } = await callApi("axis", {
      left,
      right,
      expand: isExpanded ? EXPANSION_PAIR_COUNT : 0,
    });

    const maxRowsPerPole = Math.floor(results.length / 2);
    const rowsPerPole = Math.min(getRequestedRowCount(PAGE_SIZE), maxRowsPerPole);
    const leftResults = results.toReversed().slice(0, rowsPerPole);
    const rightResults = results.slice(0, rowsPerPole);
    const lookupName = normalizeSubredditName(query.get("find") ?? "");
    const lookupResult = results.find(
      ({ subreddit }) => subreddit.toLowerCase() === lookupName.toLowerCase(),
    );
    const positionText = lookupResult
      ? describePosition(lookupResult, results, left[0], right[0])
      : `“${lookupName}” is not on this axis: it is unknown, hidden, too small or too new.`;

    const elements = [
      createHeading(`${left.join(", ")} ↔ ${right.join(", ")}`),
      createNote(
        `${formatCount(results.length, "subreddit")}. z counts standard deviations from the typical one.`,
      ),
      createColourScale(left[0], right[0], lookupResult),
      createLookupForm(lookupName),
      lookupName && createElement("p", { id: "axis-position" }, positionText),
      !isStaticSite && createExpansionToggle(isExpanded),
      expansion && createNote(expansion.message),
      agreement !== null && createAgreementNote(pairs, agreement),
      createColumns([
        createSection(`Towards ${left[0]}`, createRanking(leftResults, Z_SCORE_COLUMN)),
        createSection(`Towards ${right[0]}`, createRanking(rightResults, Z_SCORE_COLUMN)),
      ]),
      rowsPerPole < maxRowsPerPole && createShowMoreButton(rowsPerPole, PAGE_SIZE),
      createButton("Download all as CSV", () => downloadCsv(results), { class: "full-width" }),
    ];
    const inputNames = [...left, ...right];
    if (lookupResult) inputNames.push(lookupResult.subreddit);
    const zScores = new Map(results.map(({ subreddit, z }) => [subreddit, z]));
    return { elements, inputNames, zScores };
  },
};

/** Create the colour legend from `leftName` to `rightName`, marking `markedResult` if set. */
function createColourScale(leftName, rightName, markedResult) {
  const gradientBar = createElement("div", {
    class: "gradient",
    role: "img",
    "aria-label": "Colour scale",
  });
  gradientBar.style.background = AXIS_GRADIENT;
  if (markedResult) {
    const offsetFromCentre = Math.max(-1, Math.min(markedResult.z / AXIS_SATURATION_Z, 1));
    const indicator = createElement("span");
    indicator.style.left = `${50 + 50 * offsetFromCentre}%`;
    gradientBar.append(indicator);
  }
  const tickTexts = [
    `${formatSigned(-AXIS_SATURATION_Z)} ${leftName}`,
    "0",
    `${rightName} ${formatSigned(AXIS_SATURATION_Z)}`,
  ];
  const tickLabels = tickTexts.map((text) => createElement("span", { title: text }, text));
  return createElement(
    "div",
    { class: "colour-scale" },
    gradientBar,
    createElement("p", {}, tickLabels),
  );
}

/** Create the form that looks up one subreddit on the axis. `lookupName` is its initial text. */
function createLookupForm(lookupName) {
  const field = createTextField({
    id: "find",
    label: "Where does it lie?",
    placeholder: "A subreddit",
    value: lookupName,
    autocomplete: { submitOnSelect: true, isSingleName: true },
  });
  return createForm("Find", [field], (text) => updateQuery({ find: normalizeSubredditName(text) }));
}

/** Return the sentence with the z-score of `result` and its percentile among `results`. */
function describePosition(result, results, leftName, rightName) {
  const { subreddit, z } = result;
  const index = results.indexOf(result);
  const nearerPole = z < 0 ? leftName : rightName;
  const lessExtremeCount = z < 0 ? index : results.length - 1 - index;
  const percentile = Math.floor((100 * lessExtremeCount) / results.length);
  return `${subreddit} lies at z = ${formatSigned(z)}: further towards ${nearerPole} than ${percentile}% of subreddits.`;
}

/** Create the note that lists the axis's `pairs` of poles and their `agreement`. */
function createAgreementNote(pairs, agreement) {
  const pairList = pairs.map(({ left, right }) => `${left} ↔ ${right}`).join(", ");
  return createNote(`${pairList}. Agreement ${agreement.toFixed(2)}.`);
}

/** Create the checkbox for the URL parameter `expand`, checked if `isExpanded`. */
function createExpansionToggle(isExpanded) {
  const checkbox = createElement("input", {
    id: "expand",
    type: "checkbox",
    checked: isExpanded,
    onchange: ({ target }) => updateQuery({ expand: target.checked ? 1 : [] }),
  });
  return createElement(
    "label",
    { class: "checkbox-label" },
    checkbox,
    "Add pairs that differ in the same way",
  );
}

/** Quote `text` for CSV. Prefix an apostrophe if a spreadsheet would evaluate it as a formula. */
function escapeCsvField(text) {
  return `"${text.replace(/^[=+@\t\r-]/, "'$&").replaceAll('"', '""')}"`;
}

/** Start a browser download of `results` as `axis.csv`. */
function downloadCsv(results) {
  const lines = results.map(
    ({ subreddit, score, z }) => `${escapeCsvField(subreddit)},${score},${z}\n`,
  );
  const blob = new Blob(["subreddit,score,z\n", ...lines], { type: "text/csv" });
  const blobUrl = URL.createObjectURL(blob);
  createElement("a", { href: blobUrl, download: "axis.csv" }).click();
  URL.revokeObjectURL(blobUrl);
}
