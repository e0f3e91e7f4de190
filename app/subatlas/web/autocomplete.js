// Autocomplete for the subreddit name at the end of a text input, as an ARIA combobox.

import { createElement } from "./dom.js";
import { formatCount } from "./format.js";
import { searchSubreddits, SEPARATORS, stripSubredditUrls } from "./names.js";

const LAST_TERM_REGEX = new RegExp(`(?:[^\\s${SEPARATORS}][^${SEPARATORS}]*)?$`);
const LAST_WORD_REGEX = /\S*$/;
const MAX_COMPLETION_COUNT = 7;
const INDEX_STEP_BY_KEY = { ArrowDown: 1, ArrowUp: -1 };
const NO_INDEX = -1;

/**
 * Search for the last term of `text`, or in a list for its last word if the term has no match. If
 * nothing matches, return spelling suggestions for the term, which have no `users`.
 * @param {string} text
 * @param {boolean} isSingleName If true, a completion replaces all of `text`.
 * @returns {Promise<{subreddit: string, users?: number, replacedText: string}[]>}
 */
async function fetchCompletions(text, isSingleName) {
  const lastTerm = text.match(LAST_TERM_REGEX)[0];
  // One word of a search loses its intent: "quit drinking" must not complete to `drinking`.
  const lastWord = isSingleName ? "" : lastTerm.match(LAST_WORD_REGEX)[0];
  const queries = [...new Set([lastTerm, lastWord])].filter(Boolean);
  const responses = await Promise.all(
    queries.map((query) => searchSubreddits(query, { k: MAX_COMPLETION_COUNT })),
  );
  const matchIndex = responses.findIndex(({ results }) => results.length);
  if (matchIndex >= 0) {
    const replacedText = isSingleName ? text : queries[matchIndex];
    return responses[matchIndex].results.map((result) => ({ ...result, replacedText }));
  }
  const replacedText = isSingleName ? text : lastTerm;
  return (responses[0]?.suggestions ?? []).map((subreddit) => ({ subreddit, replacedText }));
}

/**
 * Add autocomplete to `input`, and return the listbox, which the caller inserts after `input`.
 * @param {HTMLInputElement} input
 * @param {object} options
 * @param {boolean} [options.submitOnSelect] Whether selecting a completion submits the form.
 * @param {boolean} [options.isSingleName] Whether `input` holds one name, and not a list or a sum.
 */
export function attachAutocomplete(input, { submitOnSelect, isSingleName }) {
  const listbox = createElement("ul", { id: `${input.id}-options`, role: "listbox", tabindex: -1 });
  let completions = [];
  let activeIndex = NO_INDEX;
  let latestRequestId = 0;

  function renderListbox() {
    listbox.replaceChildren(...completions.map(createOption));
    listbox.hidden = !completions.length;
    input.setAttribute("aria-expanded", !listbox.hidden);
    input.setAttribute("aria-activedescendant", listbox.children[activeIndex]?.id ?? "");
  }

  function createOption(completion, index) {
    const attributes = {
      id: `${listbox.id}-${index}`,
      role: "option",
      "aria-selected": String(index === activeIndex),
      onclick: () => selectCompletion(completion),
    };
    const hint = completion.users ? formatCount(completion.users, "user") : "did you mean?";
    return createElement("li", attributes, completion.subreddit, createElement("small", {}, hint));
  }

  /** Show the completions of `text`, unless a later call has started in the meantime. */
  async function updateCompletions(text) {
    const requestId = ++latestRequestId;
    // Ignore a failed search: submitting the form fails in the same way, and displays the error.
    const fetchedCompletions = await fetchCompletions(stripSubredditUrls(text), isSingleName).catch(
      () => [],
    );
    if (requestId !== latestRequestId) return;
    completions = fetchedCompletions;
    activeIndex = NO_INDEX;
    renderListbox();
  }

  /** Hide the listbox and discard any pending search. Empty text has no completions. */
  function closeListbox() {
    updateCompletions("");
  }

  function selectCompletion({ subreddit, replacedText }) {
    const text = stripSubredditUrls(input.value);
    input.value = text.slice(0, text.lastIndexOf(replacedText)) + subreddit;
    closeListbox();
    if (submitOnSelect) input.form.requestSubmit();
  }

  function handleKeyDown(event) {
    if (event.key in INDEX_STEP_BY_KEY && completions.length) {
      event.preventDefault();
      // The selection wraps around. With no active option, ArrowUp selects the last one.
      const nextIndex = Math.max(activeIndex + INDEX_STEP_BY_KEY[event.key], -1);
      activeIndex = (nextIndex + completions.length) % completions.length;
      renderListbox();
    } else if (event.key === "Enter" && completions[activeIndex]) {
      event.preventDefault();
      selectCompletion(completions[activeIndex]);
    } else if (event.key === "Enter" || event.key === "Escape") {
      closeListbox();
    }
  }

  input.setAttribute("role", "combobox");
  input.setAttribute("aria-autocomplete", "list");
  input.setAttribute("aria-controls", listbox.id);
  input.oninput = () => updateCompletions(input.value);
  input.onblur = closeListbox;
  input.onkeydown = handleKeyDown;
  // Keep the focus in `input`. A blur would close the listbox before the click reaches an option.
  listbox.onmousedown = (event) => event.preventDefault();
  renderListbox();
  return listbox;
}
