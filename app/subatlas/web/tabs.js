// The table of views, the tab bar and the form area. Each tab restores its last query and any text
// that was typed but not submitted.

import { algebraView } from "./algebra-view.js";
import { axesView } from "./axes-view.js";
import { createLink } from "./components.js";
import { getElement, replaceChildrenKeepingFocus } from "./dom.js";
import { overlapView } from "./overlap-view.js";
import { recommendationsView } from "./recommendations-view.js";
import { getCurrentQuery } from "./router.js";
import { searchView } from "./search-view.js";

/**
 * @typedef {object} View One tab of the page.
 * @property {string} title The tab's label.
 * @property {string[]} parameters The URL parameters that select this view and hold its input.
 * @property {string} [requiredFeature] The key of `status.unavailable` that disables the view.
 * @property {string} [introduction] Shown, with examples, while the URL has none of `parameters`.
 * @property {Function} [buildExamples] Takes example subreddits, as `{names, namePairs}`, and
 *   returns a `{label, parameters}` for each example link.
 * @property {(query: URLSearchParams) => HTMLElement[]} createForms
 * @property {(query: URLSearchParams, status: object) => Promise<ViewResult>} renderResult
 *   `status` is the response of the route `status`. It throws `ApiError` for an invalid query.
 */

/**
 * @typedef {object} ViewResult What to show in the result panel and on the map.
 * @property {Array} elements The children of the result panel. Falsy items are omitted.
 * @property {string[]} [inputNames] The subreddits of the query, to highlight on the map.
 * @property {string[]} [resultNames] The subreddits of the result, to highlight on the map.
 * @property {number} [clusterId] The cluster to highlight on the map.
 * @property {Map<string, number>} [zScores] Each subreddit's z-score on an axis, to colour the map.
 */

/** The views by name, in tab order. The first is the default. */
export const VIEWS = {
  search: searchView,
  algebra: algebraView,
  recommendations: recommendationsView,
  axes: axesView,
  overlap: overlapView,
};
/** URL parameters that affect only the result or the map, so the forms are not recreated. */
const NON_FORM_PARAMETERS = ["at", "k", "compare", "find", "expand", "view"];

const formContainer = getElement("forms");
const lastQueryByView = new Map();
/** Maps a form key, which identifies a view and its input, to a map from input id to text. */
const unsubmittedTexts = new Map();
let renderedFormKey = null;

/** Return true if `query` has any of the input parameters of `view`. */
export function hasViewInput(view, query) {
  return view.parameters.some((parameter) => query.has(parameter));
}

/** Return the name of the view whose input is in `query`, else its `view`, else the default. */
export function getViewName(query) {
  const viewNames = Object.keys(VIEWS);
  return (
    viewNames.find((name) => hasViewInput(VIEWS[name], query)) ??
    viewNames.find((name) => name === query.get("view")) ??
    viewNames[0]
  );
}

/**
 * Render the tab bar. A public atlas omits unavailable views, since a visitor cannot build them.
 * @param {string} activeViewName
 * @param {?object} status The response of the route `status`, or null before it has loaded.
 */
export function renderTabs(activeViewName, status) {
  document.body.dataset.view = activeViewName;
  lastQueryByView.set(activeViewName, getCurrentQuery());
  const isTabVisible = (viewName) =>
    viewName === activeViewName ||
    !(status?.public && status.unavailable[VIEWS[viewName].requiredFeature]);
  const tabs = Object.keys(VIEWS)
    .filter(isTabVisible)
    .map((viewName) => createTab(viewName, viewName === activeViewName));
  replaceChildrenKeepingFocus(getElement("tabs"), tabs);
}

/** Create a link to the last query of the view `viewName`, or to its empty form if `isActive`. */
function createTab(viewName, isActive) {
  const lastQuery = (!isActive && lastQueryByView.get(viewName)) || new URLSearchParams();
  const parameters = Object.fromEntries(
    [...lastQuery.keys()].map((name) => [name, lastQuery.getAll(name)]),
  );
  const tab = createLink({ ...parameters, view: viewName }, VIEWS[viewName].title);
  tab.id = `tab-${viewName}`;
  if (isActive) tab.setAttribute("aria-current", "page");
  return tab;
}

/** Render the forms of the view `viewName` for `query`, unless they are already displayed. */
export function renderForms(viewName, query) {
  const formEntries = [...query].filter(([name]) => !NON_FORM_PARAMETERS.includes(name));
  const formKey = `${viewName} ${formEntries}`;
  if (formKey === renderedFormKey) return;
  replaceChildrenKeepingFocus(formContainer, VIEWS[viewName].createForms(query));
  for (const [inputId, text] of unsubmittedTexts.get(formKey) ?? []) {
    getElement(inputId).value = text;
  }
  renderedFormKey = formKey;
}

/** Discard the saved query and the unsubmitted text of every tab. */
export function resetTabState() {
  lastQueryByView.clear();
  unsubmittedTexts.clear();
  renderedFormKey = null;
}

formContainer.addEventListener("input", ({ target: input }) => {
  if (input.type !== "text") return;
  const textsByInputId = unsubmittedTexts.get(renderedFormKey) ?? new Map();
  textsByInputId.set(input.id, input.value);
  unsubmittedTexts.set(renderedFormKey, textsByInputId);
});
formContainer.addEventListener("submit", () => {
  unsubmittedTexts.delete(renderedFormKey);
  // Make the next `renderForms` recreate the forms, even if the query is unchanged.
  renderedFormKey = null;
});
