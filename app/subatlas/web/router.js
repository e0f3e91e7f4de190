// Client-side routing. The query string holds all of the page's state, so every view has a URL.

const ROUTE_CHANGE_EVENT = "routechange";

let isAdultAllowed = true;

/** Return the query parameters of the current URL, as a new `URLSearchParams`. */
export function getCurrentQuery() {
  return new URLSearchParams(location.search);
}

/** Set whether the server accepts `include_adult`. If not, the URL's `adult` is ignored. */
export function setAdultAllowed(isAllowed) {
  isAdultAllowed = isAllowed;
}

/** Return true if the current URL asks to include adult subreddits, and that is allowed. */
export function isAdultEnabled() {
  return isAdultAllowed && getCurrentQuery().get("adult") === "1";
}

/**
 * Convert `parameters` to a `URLSearchParams`.
 * @param {object} parameters An array value becomes a repeated parameter, so `[]` omits it.
 */
export function buildQuery(parameters) {
  const entries = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(entries);
}

/** Return the relative URL with `parameters` and the current value of `adult`. */
export function buildUrl(parameters) {
  return `?${buildQuery({ ...parameters, adult: isAdultEnabled() ? 1 : [] })}`;
}

/** Return the relative URL of the profile of `subreddit`. */
export function buildSubredditUrl(subreddit) {
  return buildUrl({ subreddit });
}

/** Return the current URL with the parameters in `changes` replaced. `[]` removes a parameter. */
function buildUpdatedUrl(changes) {
  const unchangedEntries = [...getCurrentQuery()].filter(([name]) => !(name in changes));
  return `?${new URLSearchParams([...unchangedEntries, ...buildQuery(changes)])}`;
}

/**
 * Add `url` to the history and render it.
 * @param {string} url A relative URL that starts with `?`.
 * @param {object} [options]
 * @param {boolean} [options.preserveScroll] If false, the page scrolls to the top.
 */
export function navigate(url, { preserveScroll = false } = {}) {
  if (url !== location.search) history.pushState(null, "", url);
  dispatchEvent(new CustomEvent(ROUTE_CHANGE_EVENT, { detail: { preserveScroll } }));
}

/** Navigate to the current URL with `changes` applied, preserving the scroll position. */
export function updateQuery(changes) {
  navigate(buildUpdatedUrl(changes), { preserveScroll: true });
}

/**
 * Apply `changes` to the current URL without rendering or adding a history entry.
 * Use it for state that is already on the screen, such as the camera position.
 */
export function saveToUrl(changes) {
  history.replaceState(null, "", buildUpdatedUrl(changes));
}

/**
 * Call `render` after `navigate`, the browser's back and forward buttons, or an internal link.
 * @param {(options: {preserveScroll: boolean}) => void} render
 */
export function startRouter(render) {
  addEventListener(ROUTE_CHANGE_EVENT, ({ detail }) => render(detail));
  addEventListener("popstate", () => render({ preserveScroll: true }));
  document.addEventListener("click", (event) => {
    const anchor = event.target.closest("a[href^='?']");
    // With a modifier key, the browser opens the link in a new tab or window.
    const hasModifierKey = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (!anchor || hasModifierKey) return;
    event.preventDefault();
    navigate(anchor.getAttribute("href"));
  });
}
