// Analogies and axes on the static site: loads the vectors that `arithmetic.js` and `four-term.js`
// compute with, and formats their results.

import {
  estimateConfidence,
  isFourTerm,
  projectOntoAxis,
  scoreCandidates,
  selectTopK,
} from "./arithmetic.js";
import { scoreFourTermCandidates } from "./four-term.js";
import { ApiError } from "./http.js";
import {
  loadFile,
  loadShardItem,
  loadSubredditEntry,
  loadVector,
  parseVectors,
} from "./site-files.js";
import { buildResult, getRow } from "./site-index.js";
import { createVisibilityFilter } from "./site-visibility.js";

/** Return the top `k` results of the analogy of the names `plus` and `minus`, and a confidence. */
export async function solveAnalogy(siteIndex, { plus, minus, k }) {
  const { config } = siteIndex;
  const [plusTerms, minusTerms] = await Promise.all([
    loadTerms(siteIndex, plus),
    loadTerms(siteIndex, minus),
  ]);
  const inputRows = new Set([...plusTerms, ...minusTerms].map(({ row }) => row));
  removeCancellingTerms(plusTerms, minusTerms);

  const candidateRows = [...new Set(plusTerms.flatMap((term) => term.candidateRows))];
  candidateRows.sort((first, second) => first - second);
  const candidates = await Promise.all(
    candidateRows.map(async (row) => ({
      row,
      vector: await loadVector(siteIndex, "vectors", row),
      // A discount of 0 gives a score of 0, which excludes the query's own terms.
      discount: inputRows.has(row) ? 0 : siteIndex.discounts[row],
      hubWeight: siteIndex.prominence[row],
      userCount: siteIndex.user_counts[row],
    })),
  );

  let scores;
  if (isFourTerm(plusTerms, minusTerms)) {
    const subreddits = [...plusTerms, ...minusTerms, ...candidates];
    await Promise.all(subreddits.map((subreddit) => addTextProperties(siteIndex, subreddit)));
    scores = scoreFourTermCandidates(plusTerms, minusTerms[0], candidates, config);
  } else {
    scores = scoreCandidates(plusTerms, minusTerms, candidates, config);
  }
  const isVisible = createVisibilityFilter(siteIndex, inputRows);
  const visibleScores = scores.map((score, index) => (isVisible(candidateRows[index]) ? score : 0));
  const topIndices = selectTopK(visibleScores, k);
  const confidence = topIndices.length
    ? estimateConfidence(plusTerms, minusTerms, candidates, scores, topIndices[0], config)
    : 0;
  return {
    confidence: Math.min(confidence, config.max_confidence),
    results: topIndices.map((index) => ({
      ...buildResult(siteIndex, candidateRows[index]),
      score: scores[index],
    })),
  };
}

/** Remove, in place, each pair of equal terms in `plusTerms` and `minusTerms`. */
function removeCancellingTerms(plusTerms, minusTerms) {
  for (const minusTerm of [...minusTerms]) {
    const plusIndex = plusTerms.findIndex(({ row }) => row === minusTerm.row);
    if (plusIndex < 0) continue;
    plusTerms.splice(plusIndex, 1);
    minusTerms.splice(minusTerms.indexOf(minusTerm), 1);
  }
}

/** Score every visible subreddit on the axis from the names `left` to the names `right`. */
export async function computeAxis(siteIndex, { left, right }) {
  // Called for validation only: it throws if a pole is unknown or has no vector.
  await loadTerms(siteIndex, [...left, ...right]);
  const vectors = await loadFile("broad.bin", (bytes) =>
    parseVectors(bytes, siteIndex.broad_dimensions),
  );
  const pairs = left.map((name, index) => ({ left: name, right: right[index] }));
  const poleVectorPairs = pairs.map((pair) => [
    vectors[getRow(siteIndex, pair.left)],
    vectors[getRow(siteIndex, pair.right)],
  ]);
  const results = projectOntoAxis(vectors, poleVectorPairs)
    .flatMap((projection, row) =>
      siteIndex.names[row] ? [{ ...buildResult(siteIndex, row), ...projection }] : [],
    )
    .sort((first, second) => second.score - first.score);
  return { pairs, agreement: null, expansion: null, results };
}

/**
 * Load the analogy term of each subreddit in `names`.
 * @returns {Promise<import("./arithmetic.js").Term[]>}
 * @throws {ApiError} If a subreddit is unknown or has no vector.
 */
function loadTerms(siteIndex, names) {
  return Promise.all(names.map((name) => loadTerm(siteIndex, getRow(siteIndex, name))));
}

/** Load the analogy term of the subreddit at `row`. */
async function loadTerm(siteIndex, row) {
  const entry = await loadSubredditEntry(siteIndex, row);
  if (entry.vector_error) throw new ApiError(entry.vector_error);
  const [vector, blendedVector] = await Promise.all([
    loadVector(siteIndex, "vectors", row),
    loadVector(siteIndex, "blended", row),
  ]);
  return {
    row,
    candidateRows: entry.candidates,
    vector,
    blendedVector,
    pairCounts: entry.pair_counts && new Map(entry.pair_counts),
    userCount: siteIndex.user_counts[row],
  };
}

/** Add the `TextProperties` of `four-term.js` to `subreddit`, which is a term or a candidate. */
async function addTextProperties(siteIndex, subreddit) {
  const { trigram_count: trigramCount, text_dimensions: dimensionCount } = siteIndex;
  const parseShard = (bytes) => parseVectors(bytes, trigramCount + dimensionCount);
  const values = await loadShardItem(siteIndex, "text", "bin", subreddit.row, parseShard);
  // The hashes are scaled like the components, which keeps them distinct. 0 is padding.
  subreddit.trigrams = new Set(values.subarray(0, trigramCount).filter(Boolean));
  subreddit.textVector = values.subarray(trigramCount);
}
