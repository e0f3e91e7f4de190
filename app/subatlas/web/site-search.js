// Search by name on the static site.

import { selectTopK } from "./arithmetic.js";
import { buildResult, foldName } from "./site-index.js";
import { createRiskFilter } from "./site-visibility.js";

const MAX_SUGGESTION_COUNT = 5;
/** A name is suggested only if its bigram similarity to the query is above this value. */
const MIN_SUGGESTION_SIMILARITY = 0.5;
/** A shorter word of a query is not matched on its own, since most names contain it. */
const MIN_WORD_LENGTH = 3;

/**
 * Return up to `k` subreddits whose name contains `q`: the exact match, then prefix matches, then
 * other matches, then matches of its words. Without an exact match, also suggest similar names.
 */
export function searchNames(siteIndex, { q, k }) {
  const { names, foldedNames, rowsByName, offered, users: userCounts } = siteIndex;
  const words = q.toLowerCase().trim().split(/\s+/);
  const query = words.join("");
  const spelling = foldName(query) || query;
  const exactRows = rowsByName.has(query) ? [rowsByName.get(query)] : [];
  const similarRows = exactRows.length ? [] : findSimilarNames(siteIndex, query);
  // The server classifies the text of a query. Here, the closest name stands for it.
  const isVisible = createRiskFilter(siteIndex, [...exactRows, ...similarRows.slice(0, 1)]);
  const isSuggestible = createRiskFilter(siteIndex, similarRows);
  const inexactRows = [
    ...offered.filter((row) => foldedNames[row] === spelling),
    ...offered.filter((row) => foldedNames[row].startsWith(spelling)),
    ...offered.filter((row) => foldedNames[row].includes(spelling)),
    ...matchWords(siteIndex, words),
  ];
  const matchingRows = [...new Set([...exactRows, ...inexactRows.filter(isVisible)])];
  return {
    suggestions: similarRows.filter(isSuggestible).map((row) => names[row]),
    results: matchingRows
      .slice(0, k)
      .map((row) => ({ ...buildResult(siteIndex, row), users: userCounts[row] })),
  };
}

/**
 * Return the rows whose name contains all of the lowercase `words`, and then those with some.
 * A subreddit with a topic needs all of them, so that "quit drinking" does not find `drinking`.
 */
function matchWords({ lowercaseNames, offered, topic_bits: topicBits }, words) {
  if (words.length < 2) return [];
  const longWords = words.filter((word) => word.length >= MIN_WORD_LENGTH);
  const hasWordIn = (row) => (word) => lowercaseNames[row].includes(word);
  return [
    ...offered.filter((row) => words.every(hasWordIn(row))),
    ...offered.filter((row) => !topicBits[row] && longWords.some(hasWordIn(row))),
  ];
}

/** Return the rows of the names whose spelling is closest to the lowercase `query`, best first. */
function findSimilarNames({ lowercaseNames, offered }, query) {
  // `selectTopK` drops scores of 0 or less, so subtracting the threshold applies it.
  const scores = offered.map(
    (row) => computeBigramSimilarity(query, lowercaseNames[row]) - MIN_SUGGESTION_SIMILARITY,
  );
  return selectTopK(scores, MAX_SUGGESTION_COUNT).map((index) => offered[index]);
}

/** Return the number of bigrams of `query` that occur in `name`, over that of the longer string. */
function computeBigramSimilarity(query, name) {
  let sharedCount = 0;
  for (let index = 1; index < query.length; index++) {
    if (name.includes(query[index - 1] + query[index])) sharedCount++;
  }
  const bigramCount = Math.max(query.length, name.length) - 1;
  return sharedCount / (bigramCount || 1);
}
