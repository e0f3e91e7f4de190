// The user interface components that the views and the map share.

import { attachAutocomplete } from "./autocomplete.js";
import { createElement } from "./dom.js";
import { buildSubredditUrl, buildUrl, getCurrentQuery, updateQuery } from "./router.js";

export const SENSITIVE_DESCRIPTION =
  "Banned or quarantined, or about hate, self-harm, eating disorders, drugs or gambling";
const MAX_ROW_COUNT = 1000;

/** Create a link with the label `text` to the page with the query `parameters`. */
export function createLink(parameters, text) {
  return createElement("a", { href: buildUrl(parameters) }, text);
}

/** Create a link to the profile of `subreddit`, labelled with its name. */
export function createSubredditLink(subreddit) {
  return createElement("a", { href: buildSubredditUrl(subreddit) }, subreddit);
}

/** Create the heading of a result. Its `text` also becomes the document's title. */
export function createHeading(text) {
  return createElement("h2", {}, text);
}

/** Create a paragraph of secondary text that contains `children`. */
export function createNote(...children) {
  return createElement("p", { class: "note" }, ...children);
}

/** Create an alert that displays the error `message`. */
export function createErrorMessage(message) {
  return createElement("p", { class: "error-message", role: "alert" }, message);
}

/** Create the box that states the main result: `headline` in bold, followed by `notes`. */
export function createResultSummary(headline, ...notes) {
  return createElement(
    "div",
    { class: "result-summary" },
    createElement("strong", {}, headline),
    notes,
  );
}

/** Create a button with the label `text` that calls `onclick` and does not submit its form. */
export function createButton(text, onclick, attributes = {}) {
  return createElement("button", { type: "button", onclick, ...attributes }, text);
}

/** Create a horizontal list that shows each link or button in `elements` as a chip. */
export function createChipList(elements) {
  const items = elements.map((element) => createElement("li", {}, element));
  return createElement("ul", { class: "chips" }, items);
}

/** Create a section with the heading `title`, followed by `children`. */
export function createSection(title, ...children) {
  return createElement("section", {}, createElement("h3", { title }, title), ...children);
}

/** Create the "Did you mean" section, with a chip for each link or button in `elements`. */
export function createSuggestionSection(elements) {
  return createSection("Did you mean", createChipList(elements));
}

/** Create a container that lays out `sections` side by side. */
export function createColumns(sections) {
  return createElement("div", { class: "columns" }, sections);
}

/** Create the badge that marks a sensitive subreddit. */
export function createSensitiveBadge() {
  return createElement("span", { class: "badge", title: SENSITIVE_DESCRIPTION }, "sensitive");
}

/**
 * Create a required text input with a label.
 * @param {object} options
 * @param {string} options.id The input's element id.
 * @param {string} options.label
 * @param {string} options.placeholder
 * @param {string} [options.value] The initial text.
 * @param {object|false} [options.autocomplete] The options of `attachAutocomplete`, or false.
 */
export function createTextField({ id, label, placeholder, value = "", autocomplete = {} }) {
  const input = createElement("input", {
    id,
    value,
    placeholder,
    required: "",
    pattern: ".*\\S.*",
    type: "text",
    autocomplete: "off",
    autocapitalize: "none",
    spellcheck: "false",
  });
  const listbox = autocomplete && attachAutocomplete(input, autocomplete);
  const labelElement = createElement("label", { for: id }, label);
  return createElement("div", { class: "field" }, labelElement, input, listbox);
}

/**
 * Create a form with a submit button.
 * @param {string} submitLabel
 * @param {HTMLElement[]} fields Results of `createTextField`.
 * @param {(...values: string[]) => void} handleSubmit Receives the trimmed text of each field.
 * @param {object} [attributes] Attributes of the form element.
 */
export function createForm(submitLabel, fields, handleSubmit, attributes = {}) {
  const onsubmit = (event) => {
    event.preventDefault();
    handleSubmit(...fields.map((field) => field.querySelector("input").value.trim()));
  };
  const submitButton = createElement("button", { class: "primary" }, submitLabel);
  return createElement("form", { onsubmit, ...attributes }, fields, submitButton);
}

/**
 * Create a ranked list of subreddits, each with a number.
 * @param {object[]} results API results, each with a `subreddit`.
 * @param {object} options Each function receives one result.
 * @param {string} options.valueTitle The header of the column of numbers.
 * @param {Function} [options.formatValue] Returns the number's text. By default, the `score`.
 * @param {Function} [options.formatDetail] Returns a line of text to show below the name.
 * @param {Function} [options.createActions] Returns the row's buttons.
 */
export function createRanking(
  results,
  { valueTitle, formatValue = formatScore, formatDetail, createActions },
) {
  if (!results.length) return createNote("Nothing was found.");

  function createRow(result) {
    const link = createSubredditLink(result.subreddit);
    link.title = result.subreddit; // A long name is truncated, so show it in full on hover.
    const detail = formatDetail?.(result);
    return createElement(
      "li",
      {},
      createElement("span", { class: "name" }, link, result.sensitive && createSensitiveBadge()),
      createElement("span", { class: "score" }, formatValue(result)),
      detail && createElement("small", {}, detail),
      createActions && createElement("span", { class: "actions" }, createActions(result)),
    );
  }

  const titles = ["Subreddit", valueTitle].map((title) => createElement("span", {}, title));
  const header = createElement("p", { class: "ranking-header" }, titles);
  const list = createElement("ol", { class: "ranking" }, results.map(createRow));
  return createElement("div", {}, header, list);
}

/** Format the `score` of a result with two decimals. */
function formatScore({ score }) {
  return score.toFixed(2);
}

/** Return the URL parameter `k`, clamped to the range from `pageSize` to `MAX_ROW_COUNT`. */
export function getRequestedRowCount(pageSize) {
  const rowCount = Math.floor(getCurrentQuery().get("k")) || 0;
  return Math.min(Math.max(rowCount, pageSize), MAX_ROW_COUNT);
}

/**
 * Create a button that requests `pageSize` more rows than the `rowCount` that are displayed.
 * Return null if the list is shorter than requested, or has reached `MAX_ROW_COUNT`.
 */
export function createShowMoreButton(rowCount, pageSize) {
  if (rowCount < getRequestedRowCount(pageSize) || rowCount >= MAX_ROW_COUNT) return null;
  const requestNextPage = () => updateQuery({ k: rowCount + pageSize });
  return createButton("Show more", requestNextPage, { id: "show-more", class: "full-width" });
}
