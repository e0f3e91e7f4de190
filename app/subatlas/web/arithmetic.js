// The vector arithmetic of a static site: analogies, their confidence, and axes.
//
// It is a port of `analogy.py`, `confidence.py` and `axes.py` in `models/embeddings/`, which
// explain the methods. `tests/web/test_site.py` checks that both give the same scores. `config` is
// the object of that name in the site's `index.json`.

import { ApiError } from "./http.js";

/**
 * @typedef {object} Term A subreddit that is added or subtracted in an analogy.
 * @property {number} row The subreddit's index.
 * @property {number[]} candidateRows The rows of its nearest neighbours.
 * @property {Float32Array} vector Its unit vector.
 * @property {Float32Array} blendedVector `vector` smoothed with those of its closest neighbours.
 * @property {Map<number, number>} [pairCounts] Shared users by row. Only from an overlap table.
 * @property {number} userCount
 */

/**
 * @typedef {object} Candidate A subreddit that may be a result of an analogy.
 * @property {number} row The subreddit's index.
 * @property {Float32Array} vector Its unit vector.
 * @property {number} discount A score multiplier that decreases with its user count.
 * @property {number} hubWeight A weight for hub selection that increases with its user count.
 * @property {number} userCount
 */

/** A vector whose norm is at most this value is normalized to zero. */
const MIN_NORM = 1e-3;
const RUNNER_UP_RANK = 2;

/** Return the dot product of the vectors `first` and `second`. */
export function computeDotProduct(first, second) {
  let sum = 0;
  for (let index = 0; index < first.length; index++) sum += first[index] * second[index];
  return sum;
}

/** Return the arithmetic mean of the non-empty array `values`. */
function computeMean(values) {
  return values.reduce((sum, value) => sum + value) / values.length;
}

/**
 * Return the weighted sum of vectors at unit length, or zeros if its norm is at most `MIN_NORM`.
 * @param {Array} weightedVectors Pairs of `[weight, vector]`.
 * @param {number} dimensionCount The length of each vector.
 */
function computeNormalizedSum(weightedVectors, dimensionCount) {
  const sum = new Float64Array(dimensionCount);
  for (const [weight, vector] of weightedVectors) {
    for (let index = 0; index < vector.length; index++) sum[index] += weight * vector[index];
  }
  const norm = Math.sqrt(computeDotProduct(sum, sum));
  return sum.map((value) => (norm > MIN_NORM ? value / norm : 0));
}

/** Return the number of distinct subreddits in `terms`. */
function countDistinctTerms(terms) {
  return new Set(terms.map(({ row }) => row)).size;
}

/** Return the indices of up to `k` positive `scores`, highest first. */
export function selectTopK(scores, k) {
  return [...scores.keys()]
    .filter((index) => scores[index] > 0)
    .sort((first, second) => scores[second] - scores[first])
    .slice(0, k);
}

/** Return the unit vector that remains of `vector` after `minusVector` is projected out. */
export function projectOut(vector, minusVector) {
  const projectionLength = Math.max(computeDotProduct(vector, minusVector), 0);
  const weightedVectors = [
    [1, vector],
    [-projectionLength, minusVector],
  ];
  return computeNormalizedSum(weightedVectors, vector.length);
}

/** Move the `residual` of `term` toward its hubs: the large `candidates` closest to it. */
export function findCategory(term, residual, candidates, config) {
  const normalizeSum = (...weightedVectors) =>
    computeNormalizedSum(weightedVectors, residual.length);
  const hubScores = candidates.map(({ row, vector, hubWeight }) =>
    row === term.row ? 0 : computeDotProduct(vector, residual) * hubWeight,
  );
  const weightedHubs = selectTopK(hubScores, config.hub_count).map((index) => [
    hubScores[index],
    candidates[index].vector,
  ]);
  return normalizeSum([1, residual], [1, normalizeSum(...weightedHubs)]);
}

/** Return the smoothed cosine between the users of `candidate` and of `term`, from `pairCounts`. */
export function computeOverlap(term, candidate, config) {
  const sharedUserCount = (term.pairCounts.get(candidate.row) ?? 0) + config.pair_count_prior;
  return Math.min(sharedUserCount / Math.sqrt(candidate.userCount * term.userCount), 1);
}

/** Return true if the terms are those of A - B + C, which `four-term.js` scores. */
export function isFourTerm(plusTerms, minusTerms) {
  return plusTerms.length === 2 && countDistinctTerms(plusTerms) === 2 && minusTerms.length === 1;
}

/** Return, for each of `plusTerms`, the unit vector that a good candidate is close to. */
function computeTargetVectors(plusTerms, minusTerms, candidates, config) {
  if (!plusTerms.length) return [];
  const targets = plusTerms.map((term) => term.blendedVector);
  const residuals = plusTerms.map((term) => term.vector);
  for (const { vector: minusVector } of minusTerms) {
    // Each minus term is projected out of the plus term that is closest to it.
    const cosines = residuals.map((residual) => computeDotProduct(residual, minusVector));
    const index = cosines.indexOf(Math.max(...cosines));
    residuals[index] = projectOut(residuals[index], minusVector);
    targets[index] = findCategory(plusTerms[index], residuals[index], candidates, config);
  }
  return targets;
}

/**
 * Score an analogy with 3CosMul: the geometric mean of each candidate's cosines to the targets,
 * penalized by its cosines to `minusTerms`.
 * @param {Term[]} plusTerms
 * @param {Term[]} minusTerms
 * @param {Candidate[]} candidates
 * @param {object} config
 * @returns {number[]} A score for each of `candidates`, from 0 to about 1.
 */
export function scoreCandidates(plusTerms, minusTerms, candidates, config) {
  const targets = computeTargetVectors(plusTerms, minusTerms, candidates, config);
  // Shared users count only in a pure sum: in A - B + C, the result need not share any with A.
  const isPureSum = countDistinctTerms(plusTerms) > 1 && !minusTerms.length;
  const termsWithPairCounts = isPureSum ? plusTerms.filter((term) => term.pairCounts) : [];
  return candidates.map((candidate) => {
    const { vector } = candidate;
    let score = candidate.discount;
    for (const target of targets) {
      score *= Math.max(computeDotProduct(vector, target), 0) + config.cosine_floor;
    }
    for (const { blendedVector } of minusTerms) {
      score /= Math.max(computeDotProduct(vector, blendedVector), 0) / config.minus_floor + 1;
    }
    for (const term of termsWithPairCounts) {
      score *= computeOverlap(term, candidate, config) ** config.pair_count_power;
    }
    return score ** (1 / plusTerms.length);
  });
}

/** Return the log ratio of `scores[index]` to the score at `rank` (from 1), or 0 if negative. */
function computeMargin(scores, index, rank, config) {
  const otherScores = scores.filter((_, otherIndex) => otherIndex !== index);
  const topIndices = selectTopK(otherScores, rank - 1);
  if (!topIndices.length) return config.uncontested_margin;
  return Math.max(Math.log(scores[index] / otherScores[topIndices.at(-1)]), 0);
}

/** Return the fields of `ConfidenceFeatures` in `confidence.py`, for `candidates[index]`. */
function computeConfidenceFeatures(plusTerms, minusTerms, candidates, scores, index, config) {
  const { vector, discount } = candidates[index];
  const minCosine = Math.min(
    ...plusTerms.map(({ blendedVector }) => computeDotProduct(vector, blendedVector)),
  );
  const minCosineZ = Math.max(minCosine, 0) * Math.sqrt(vector.length);
  const termCosines = plusTerms.flatMap((term) =>
    plusTerms
      .filter((otherTerm) => otherTerm.row < term.row)
      .map((otherTerm) => computeDotProduct(otherTerm.vector, term.vector)),
  );
  let pairSupport = 1;
  if (plusTerms[0].pairCounts) {
    const pairCounts = [...plusTerms, ...minusTerms].map((term) => term.pairCounts.size);
    const minPairCount = Math.max(Math.min(...pairCounts), 1);
    pairSupport = minPairCount / (minPairCount + config.half_support_pair_count);
  }
  const computeLogMargin = (rank) =>
    Math.log(computeMargin(scores, index, rank, config) + config.margin_floor);
  return {
    intercept: 1,
    log_margin: computeLogMargin(RUNNER_UP_RANK),
    log_list_margin: computeLogMargin(config.compared_result_count),
    log_score: Math.log(scores[index]) - Math.log(discount) / plusTerms.length,
    log_min_cosine_z: Math.log(minCosineZ + config.cosine_z_floor),
    term_cosine: Math.max(...termCosines, 0),
    has_minus: Number(minusTerms.length > 0),
    log_pair_support: Math.log(pairSupport),
  };
}

/** Return the probability that `candidates[index]` is correct, given their `scores`. */
export function estimateConfidence(plusTerms, minusTerms, candidates, scores, index, config) {
  const margin = computeMargin(scores, index, RUNNER_UP_RANK, config);
  if (countDistinctTerms(plusTerms) > 1) {
    // A logistic regression, scaled toward 0 as `margin` approaches a tie.
    const features = computeConfidenceFeatures(
      plusTerms,
      minusTerms,
      candidates,
      scores,
      index,
      config,
    );
    const { confidence_weights: weights } = isFourTerm(plusTerms, minusTerms)
      ? config.four_term
      : config;
    let logit = 0;
    for (const [name, weight] of Object.entries(weights)) logit += weight * features[name];
    return -Math.expm1(-margin / config.tie_margin) / (1 + Math.exp(-logit));
  }

  // One plus term has no fitted model. Use the relative margin, times the fraction of the top
  // results that `minusTerms` changed.
  const relativeMargin = -Math.expm1(-margin);
  if (!minusTerms.length) return relativeMargin;
  const topIndices = selectTopK(scores, config.compared_result_count);
  const baselineScores = scoreCandidates(plusTerms, [], candidates, config);
  const baselineTopIndices = selectTopK(baselineScores, config.compared_result_count);
  const changedCount = topIndices.filter(
    (topIndex) => !baselineTopIndices.includes(topIndex),
  ).length;
  return (relativeMargin * changedCount) / topIndices.length;
}

/**
 * Project `vectors` onto the mean direction from the left poles to the right poles.
 * @param {Float32Array[]} vectors A unit vector for each subreddit.
 * @param {Float32Array[][]} poleVectorPairs Pairs of `[leftVector, rightVector]`.
 * @returns {{score: number, z: number}[]} Each vector's cosine to the axis, and its z-score.
 * @throws {ApiError} If the poles coincide.
 */
export function projectOntoAxis(vectors, poleVectorPairs) {
  const weightedPoles = poleVectorPairs.flatMap(([leftVector, rightVector]) => [
    [-1, leftVector],
    [1, rightVector],
  ]);
  const axis = computeNormalizedSum(weightedPoles, vectors[0].length);
  if (!axis.some(Boolean)) {
    throw new ApiError("The left and right poles are in the same place. Choose two that differ.");
  }
  const scores = vectors.map((vector) => computeDotProduct(vector, axis));
  const mean = computeMean(scores);
  const variance = computeMean(scores.map((score) => (score - mean) ** 2));
  const standardDeviation = Math.sqrt(variance) || 1;
  return scores.map((score) => ({ score, z: (score - mean) / standardDeviation }));
}
