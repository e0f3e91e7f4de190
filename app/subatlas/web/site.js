// The back end of `api.js` on a static site. It computes responses in the format of the HTTP
// routes, from the files that `export/site.py` writes.

import { ApiError, parseJson } from "./http.js";
import { computeAxis, solveAnalogy } from "./site-algebra.js";
import { getSnapshotId, loadFile, loadStatus, loadSubredditEntry } from "./site-files.js";
import { getRow, parseSiteIndex } from "./site-index.js";
import { searchNames } from "./site-search.js";

const ROUTE_HANDLERS = {
  subreddits: searchNames,
  recommendations: listStarters,
  analogy: solveAnalogy,
  axis: computeAxis,
};

/** Compute the response of a route. The parameters and the result are those of `callApi`. */
export async function sendRequest(path, parameters) {
  if (path === "status") return loadStatus();
  if (path === "map") return loadFile("map.json", parseJson);
  const siteIndex = await loadFile("index.json", parseSiteIndex);
  const [route, subreddit, resource = "profile"] = path.split("/").map(decodeURIComponent);
  if (!subreddit) {
    return { snapshot: getSnapshotId(), ...(await ROUTE_HANDLERS[route](siteIndex, parameters)) };
  }
  // The responses of `subreddits/NAME` and `subreddits/NAME/similar` are precomputed.
  const entry = await loadSubredditEntry(siteIndex, getRow(siteIndex, subreddit));
  const response = entry[resource];
  if (response.detail) throw new ApiError(response.detail);
  return response;
}

/** Return the first `k` names of the precomputed starter list. */
function listStarters({ starters }, { k }) {
  return { results: starters.slice(0, k).map((subreddit) => ({ subreddit })) };
}
