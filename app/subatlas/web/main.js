// The entry point. It renders the view that the URL selects, and handles the adult switch.

import { buildSubredditPath, callApi, isStaticSite, SNAPSHOT_CHANGE_EVENT } from "./api.js";
import {
  createButton,
  createChipList,
  createErrorMessage,
  createLink,
  createNote,
  createSection,
  createSuggestionSection,
} from "./components.js";
import { createElement, getElement, replaceChildrenKeepingFocus } from "./dom.js";
import { formatCount } from "./format.js";
import { ApiError } from "./http.js";
import { clearMap, hideTooltip, renderMap } from "./map.js";
import { findCanonicalName, getSubredditNames, searchSubreddits } from "./names.js";
import {
  getCurrentQuery,
  isAdultEnabled,
  navigate,
  setAdultAllowed,
  startRouter,
  updateQuery,
} from "./router.js";
import {
  getViewName,
  hasViewInput,
  renderForms,
  renderTabs,
  resetTabState,
  VIEWS,
} from "./tabs.js";

const EXAMPLE_NAME_COUNT = 8;
const EXAMPLE_PAIR_COUNT = 3;
/** A topic counts as adult if a search for this many results hides any. */
const ADULT_CHECK_RESULT_COUNT = 10;
/** URL parameters that hold subreddit names, and without which their query is invalid. */
const REQUIRED_NAME_PARAMETERS = ["subreddit", "q", "plus", "minus", "left", "right", "a", "b"];
/** URL parameters that hold subreddit names, and can be removed from their query. */
const OPTIONAL_NAME_PARAMETERS = ["like", "dislike", "find", "from"];

const resultPanel = getElement("result-panel");
const adultSwitch = getElement("adult");
/** The latest response of the route `status`. */
let status = null;
/** Incremented by each render, so that an earlier one that finishes late can be discarded. */
let latestRenderId = 0;
let wasAdultEnabled = isAdultEnabled();

/** Render the current URL. Scroll to the top unless `preserveScroll` is set. */
async function renderPage({ preserveScroll }) {
  if (wasAdultEnabled && !isAdultEnabled()) clearPage();
  wasAdultEnabled = isAdultEnabled();
  adultSwitch.checked = isAdultEnabled();

  const renderId = ++latestRenderId;
  const query = getCurrentQuery();
  const viewName = getViewName(query);
  const view = VIEWS[viewName];
  hideTooltip();
  renderTabs(viewName, status);
  renderForms(viewName, query);
  resultPanel.setAttribute("aria-busy", true);
  const viewResult = await renderView(view, query).catch((error) => renderError(error, query));
  if (renderId !== latestRenderId) return;

  // `renderView` has refreshed `status`, which determines the visible tabs.
  renderTabs(viewName, status);
  replaceChildrenKeepingFocus(resultPanel, viewResult.elements.filter(Boolean));
  resultPanel.setAttribute("aria-busy", false);
  if (!preserveScroll) {
    resultPanel.scrollTo(0, 0);
    window.scrollTo(0, 0);
  }
  document.title = `${resultPanel.querySelector("h2")?.textContent ?? view.title} · subatlas`;

  const mapUnavailableReason = status ? status.unavailable.map : "The map could not be loaded.";
  document.body.classList.toggle("no-map", Boolean(mapUnavailableReason));
  if (mapUnavailableReason) clearMap(mapUnavailableReason);
  else renderMap(status, viewResult).catch((error) => clearMap(error.message));
}

/** Return the `ViewResult` of `view` for `query`, or its introduction if `query` has no input. */
async function renderView(view, query) {
  // Fetch the status on every render, because the snapshot may have been rebuilt.
  status = await callApi("status");
  renderStatus();
  const unavailableReason = status.unavailable[view.requiredFeature];
  if (unavailableReason) throw new ApiError(unavailableReason);
  if (hasViewInput(view, query) || !view.introduction) return view.renderResult(query, status);
  return renderIntroduction(view);
}

/** Return the `ViewResult` with the introduction of `view` and its example links. */
async function renderIntroduction(view) {
  const names = await loadExampleNames();
  // Pair each name with the next one.
  const namePairs = names
    .slice(1, EXAMPLE_PAIR_COUNT + 1)
    .map((name, index) => [names[index], name]);
  const examples = view.buildExamples({ names, namePairs });
  const links = examples.map(({ label, parameters }) => createLink(parameters, label));
  const elements = [
    createNote(view.introduction),
    links.length && createSection("Try", createChipList(links)),
  ];
  return { elements };
}

/** Return subreddit names for example links: the starter list, or else the largest subreddits. */
async function loadExampleNames() {
  const hasStarters = isStaticSite || !status.unavailable.hybrid;
  const { results } = await callApi(hasStarters ? "recommendations" : "subreddits", {
    k: EXAMPLE_NAME_COUNT,
    include_adult: false,
  });
  return getSubredditNames(results);
}

/** Update the header and the footer from `status`. */
function renderStatus() {
  const summaryItems = [
    formatCount(status.subreddits, "subreddit"),
    status.users !== null && formatCount(status.users, "user"),
    status.first_day && `${status.first_day} to ${status.last_day}`,
  ];
  getElement("summary").textContent = summaryItems.filter(Boolean).join(" · ");
  getElement("credit").textContent = status.credit ?? "";
  getElement("credit").hidden = !status.credit;
  getElement("simulated").hidden = !status.simulated;
  document.body.classList.toggle("has-users", !status.public);
  // A static site has no adult names to show.
  const isAdultAllowed = status.allow_include_adult && !isStaticSite;
  setAdultAllowed(isAdultAllowed);
  adultSwitch.parentElement.hidden = !isAdultAllowed;
}

/** Return the `ViewResult` for `error`. Each suggestion links to a corrected `query`. */
function renderError(error, query) {
  const { message, unknownName, suggestions = [], isRetryable } = error;

  function createCorrectionLink(name) {
    const entries = [...query].map(([parameter, value]) => [
      parameter,
      value === unknownName ? name : value,
    ]);
    return createElement("a", { href: `?${new URLSearchParams(entries)}` }, name);
  }

  const elements = [
    createErrorMessage(message),
    suggestions.length && createSuggestionSection(suggestions.map(createCorrectionLink)),
    isRetryable && createButton("Try again", rerenderPage, { class: "full-width" }),
  ];
  return { elements };
}

/** Render the current URL without scrolling. */
function rerenderPage() {
  renderPage({ preserveScroll: true });
}

/** Remove all content synchronously, so that no adult name stays while the next result loads. */
function clearPage() {
  latestRenderId++;
  resetTabState();
  resultPanel.replaceChildren();
  getElement("forms").replaceChildren();
  clearMap("Loading the map…");
  document.title = "subatlas";
}

/** Return true if `text`, a value of the URL parameter `parameter`, is an adult name or topic. */
async function isAdultValue(parameter, text) {
  // With these options, `held_back` counts only the results that are hidden as adult.
  const options = {
    k: ADULT_CHECK_RESULT_COUNT,
    include_adult: false,
    include_sensitive: status.allow_include_sensitive,
  };
  if (parameter === "q" && !status.unavailable.topics) {
    return (await callApi("topic", { q: text, ...options })).held_back > 0;
  }
  const canonicalName = await findCanonicalName(text);
  if (!canonicalName) return (await searchSubreddits(text, options)).held_back > 0;
  const { adult, crude } = await callApi(buildSubredditPath(canonicalName));
  return adult || crude;
}

/** Remove each adult name from the URL, or the whole query if a required parameter has one. */
async function disableAdultContent() {
  clearPage();
  const query = getCurrentQuery();
  const nameEntries = [...query].filter(
    ([parameter]) =>
      REQUIRED_NAME_PARAMETERS.includes(parameter) || OPTIONAL_NAME_PARAMETERS.includes(parameter),
  );
  // If a check fails, treat the value as adult.
  const adultMask = await Promise.all(
    nameEntries.map(([parameter, text]) => isAdultValue(parameter, text).catch(() => true)),
  );
  const adultEntries = nameEntries.filter((_, index) => adultMask[index]);

  const viewName = getViewName(query);
  for (const [parameter, text] of adultEntries) query.delete(parameter, text);
  query.delete("adult", "1");
  query.set("view", viewName);
  const isQueryInvalid = adultEntries.some(([parameter]) =>
    REQUIRED_NAME_PARAMETERS.includes(parameter),
  );
  navigate(isQueryInvalid ? `?view=${viewName}` : `?${query}`, { preserveScroll: true });
}

adultSwitch.onchange = () => {
  if (adultSwitch.checked) updateQuery({ adult: 1 });
  else disableAdultContent();
};
addEventListener(SNAPSHOT_CHANGE_EVENT, rerenderPage);
// Check for a new snapshot when the window regains focus. If there is one, `callApi` dispatches
// `SNAPSHOT_CHANGE_EVENT`.
addEventListener("focus", () => {
  if (status) callApi("status").catch(() => {});
});
startRouter(renderPage);
rerenderPage();
