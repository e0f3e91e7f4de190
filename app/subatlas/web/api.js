// The API client that the views call. Its back end is `server.js`, or `site.js` on a static site.

import { isAdultEnabled } from "./router.js";

/** Dispatched on `window` when a response comes from another snapshot than the previous one. */
export const SNAPSHOT_CHANGE_EVENT = "snapshotchange";

/** `export/site.py` sets `data-source` to "site" in the `index.html` that it writes. */
export const isStaticSite = document.documentElement.dataset.source === "site";

const backendPromise = import(isStaticSite ? "./site.js" : "./server.js");
let lastSnapshotId = null;

/**
 * Call an API route and return its parsed JSON response.
 * @param {string} path The route, without a leading slash.
 * @param {object} [parameters] Query parameters. In a GET request, `include_adult` defaults to the
 *   page's adult switch.
 * @param {?object} [body] If set, it is sent as the JSON body of a POST request.
 * @throws {ApiError} If the request fails.
 */
export async function callApi(path, parameters = {}, body = null) {
  const defaults = path === "status" || body ? {} : { include_adult: isAdultEnabled() };
  const backend = await backendPromise;
  const response = await backend.sendRequest(path, { ...defaults, ...parameters }, body);
  const hasSnapshotChanged = lastSnapshotId !== null && response.snapshot !== lastSnapshotId;
  lastSnapshotId = response.snapshot;
  if (hasSnapshotChanged) dispatchEvent(new Event(SNAPSHOT_CHANGE_EVENT));
  return response;
}

/** Return the API path of the profile of `subreddit`. */
export function buildSubredditPath(subreddit) {
  return `subreddits/${encodeURIComponent(subreddit)}`;
}
