// The static site's table of subreddits. A `row` is a subreddit's index in the arrays of
// `index.json`, which is parsed into `siteIndex`.

import { ApiError, parseJson } from "./http.js";

const SYMBOL_SPELLINGS = { "#": "sharp", "++": "pp", "+": "plus", "&": "n", ".": "dot" };

/**
 * Parse `index.json` and add lookup tables. An adult subreddit has a null name. It keeps its row
 * and its vector, because the scores of other subreddits depend on them.
 */
export function parseSiteIndex(bytes) {
  const content = parseJson(bytes);
  const lowercaseNames = content.names.map((name) => name?.toLowerCase());
  return {
    ...content,
    lowercaseNames,
    foldedNames: lowercaseNames.map((name) => name && foldName(name)),
    rowsByName: new Map(lowercaseNames.map((name, row) => [name, row])),
    sensitiveRows: new Set(content.sensitive),
    allowedRows: new Set(content.allowed),
    suggestibleRows: new Set(content.offered),
  };
}

/** Return the lowercase `text` without accents or separators, and with its symbols spelled out. */
export function foldName(text) {
  return text
    .normalize("NFKD")
    .replace(/\+\+|[#+&]|^\./g, (symbol) => SYMBOL_SPELLINGS[symbol])
    .replace(/[^\p{L}\p{N}]/gu, "");
}

/** Return the row of the subreddit `name`, ignoring case. Throw `ApiError` if it is unknown. */
export function getRow({ rowsByName }, name) {
  const row = rowsByName.get(name.toLowerCase());
  if (row === undefined) throw new ApiError(`There is no subreddit “${name}” in this data.`);
  return row;
}

/** Return the fields that every result has, for the subreddit at `row`. */
export function buildResult({ names, sensitiveRows }, row) {
  return { subreddit: names[row], sensitive: sensitiveRows.has(row) };
}
