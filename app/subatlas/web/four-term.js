// The model that scores A - B + C on a static site.
//
// It is a port of `models/embeddings/four_term.py`, which explains the features.
// `tests/web/test_site.py` checks that both give the same scores.

import { computeDotProduct, computeOverlap, findCategory, projectOut } from "./arithmetic.js";

/**
 * @typedef {object} TextProperties The fields that this model adds to a `Term` or a `Candidate`.
 * @property {Set<number>} trigrams The hashes of the character trigrams of its name.
 * @property {Float32Array} textVector Its text vector, which is empty without a text encoder.
 */

/** Return the logarithm of `floor` plus `cosine`, clipped at 0. */
function computeLogCosine(cosine, floor) {
  return Math.log(Math.max(cosine, 0) + floor);
}

/** Return the features of the candidate `d` that depend on activity. */
function computeActivityFeatures({ a, b, c, category }, d, config) {
  const floor = config.four_term.activity_cosine_floor;
  const computeCosine = (vector) => computeDotProduct(d.vector, vector);
  const sizeRatio = Math.log1p(d.userCount) - Math.log1p(c.userCount);
  const pairSizeRatio = Math.log1p(a.userCount) - Math.log1p(b.userCount);
  return {
    category: computeLogCosine(computeCosine(category), floor),
    activity_a: computeLogCosine(computeCosine(a.vector), floor),
    activity_b: computeCosine(b.vector),
    activity_c: computeLogCosine(computeCosine(c.vector), floor),
    blended_b: computeCosine(b.blendedVector),
    blended_c: computeLogCosine(computeCosine(c.blendedVector), floor),
    activity_pair: computeDotProduct(a.vector, b.vector),
    size_ratio: sizeRatio,
    size_direction: Math.tanh(sizeRatio) * Math.tanh(pairSizeRatio),
    ...(a.pairCounts && {
      overlap_a: Math.log(computeOverlap(a, d, config)),
      overlap_b: Math.log(computeOverlap(b, d, config)),
      overlap_c: Math.log(computeOverlap(c, d, config)),
    }),
  };
}

/** Return the number of trigrams of `subreddit` for which `predicate` is true. */
function countTrigrams(subreddit, predicate) {
  return [...subreddit.trigrams].filter(predicate).length;
}

/** Return the smoothed fraction of the shorter name's trigrams that the other name has. */
function computeContainment(first, second) {
  const sharedCount = countTrigrams(first, (trigram) => second.trigrams.has(trigram));
  return sharedCount / (Math.min(first.trigrams.size, second.trigrams.size) + 1);
}

/** Return the features of the candidate `d` that depend on names. */
function computeNameFeatures({ a, b, c }, d) {
  const [isInA, isInB, isInC] = [a, b, c].map(
    (term) => (trigram) => term.trigrams.has(trigram),
  );
  const computeFraction = (term, predicate) =>
    countTrigrams(term, (trigram) => predicate(trigram) && d.trigrams.has(trigram)) /
    (countTrigrams(term, predicate) + 1);
  const fractionOfA = computeFraction(a, (trigram) => !isInB(trigram));
  const fractionOfC = computeFraction(c, (trigram) => !isInB(trigram));
  const isRetained = (trigram) => isInA(trigram) - isInB(trigram) + isInC(trigram) > 0;
  return {
    name_a: fractionOfA,
    name_b: computeFraction(b, (trigram) => !(isInA(trigram) && isInC(trigram))),
    name_c: fractionOfC,
    name_both: Math.sqrt(fractionOfA * fractionOfC),
    name_coverage: countTrigrams(d, isRetained) / Math.max(d.trigrams.size, 1),
    name_pair: computeContainment(a, b) * computeContainment(c, d),
  };
}

/** Return the features of the candidate `d` that depend on text vectors. */
function computeTextFeatures({ a, b, c }, d, config) {
  const floor = config.four_term.text_cosine_floor;
  const computeCosine = (first, second) => computeDotProduct(first.textVector, second.textVector);
  const computeResidual = (term) =>
    Math.max(computeCosine(d, term) - Math.max(computeCosine(term, b), 0) * computeCosine(d, b), 0);
  return {
    text_b: computeCosine(d, b),
    text_c: computeLogCosine(computeCosine(d, c), floor),
    text_both: Math.sqrt(computeResidual(a) * computeResidual(c) + floor ** 4),
    text_pair: computeCosine(a, b),
    text_mismatch: Math.abs(computeCosine(d, c) - computeCosine(a, b)),
  };
}

/**
 * Score the answers to the sum of the two `plusTerms` less `minusTerm`.
 * The terms and `candidates` are those of `arithmetic.js`, with `TextProperties`.
 * @returns {number[]} A score for each of `candidates`, from 0 to about 1.
 */
export function scoreFourTermCandidates(plusTerms, minusTerm, candidates, config) {
  const { weights, score_temperature: temperature } = config.four_term;
  const assignments = [plusTerms, [...plusTerms].reverse()].map(([a, c]) => {
    const residual = projectOut(a.vector, minusTerm.vector);
    return { a, b: minusTerm, c, category: findCategory(a, residual, candidates, config) };
  });
  return candidates.map((candidate) => {
    if (!candidate.discount) return 0;
    let sum = 0;
    for (const assignment of assignments) {
      const features = {
        intercept: 1,
        ...computeActivityFeatures(assignment, candidate, config),
        ...computeNameFeatures(assignment, candidate),
        ...computeTextFeatures(assignment, candidate, config),
      };
      let logit = 0;
      for (const [name, weight] of Object.entries(weights)) logit += weight * features[name];
      sum += Math.exp(logit);
    }
    return sum ** (1 / temperature);
  });
}
