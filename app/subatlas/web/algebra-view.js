// The Algebra view: analogies solved by the default method, and optionally by the three methods of
// the community2vec paper.

import { callApi, isStaticSite } from "./api.js";
import {
  createColumns,
  createForm,
  createHeading,
  createNote,
  createRanking,
  createResultSummary,
  createSection,
  createTextField,
} from "./components.js";
import { createElement } from "./dom.js";
import { ApiError } from "./http.js";
import { getSubredditNames, parseTerms, resolveNameLists } from "./names.js";
import { buildUrl, navigate, saveToUrl } from "./router.js";

const RESULT_COUNT = 10;
const COMPARISON_RESULT_COUNT = 5;
const PAPER_METHOD_TITLES = {
  explicit: "Counts of shared regulars",
  pca: "Those counts, compressed",
  glove: "GloVe on those counts",
};
const HIGH_CONFIDENCE = 0.7;
const MEDIUM_CONFIDENCE = 0.35;

/** @type {import("./tabs.js").View} */
export const algebraView = {
  title: "Algebra",
  parameters: ["plus", "minus"],
  requiredFeature: "svd",
  introduction:
    "Add subreddits to find what lies between them, or subtract one to leave it behind. " +
    "A league plus a city often gives that city’s team.",

  buildExamples: ({ namePairs }) =>
    namePairs.map(([first, second]) => ({
      label: `${first} + ${second}`,
      parameters: { plus: [first, second] },
    })),

  createForms(query) {
    const sumField = createTextField({
      id: "sum",
      label: "Sum of subreddits",
      placeholder: "team - city + city",
      value: formatExpression(query.getAll("plus"), query.getAll("minus")),
    });
    async function handleSubmit(text) {
      const terms = await parseTerms(text);
      navigate(buildUrl({ ...terms, view: "algebra" }));
    }
    return [createForm("Solve", [sumField], handleSubmit)];
  },

  async renderResult(query, { unavailable }) {
    const [plus, minus] = await resolveNameLists(query.getAll("plus"), query.getAll("minus"));
    if (!plus.length) throw new ApiError("Add a subreddit to subtract from.");
    if (plus.every((name) => minus.includes(name))) throw new ApiError("Those terms cancel out.");
    const { results, confidence } = await callApi("analogy", { plus, minus, k: RESULT_COUNT });
    const inputNames = [...plus, ...minus];
    const hasSummary = results.length > 0 && inputNames.length > 1;
    const elements = [
      createHeading(formatExpression(plus, minus)),
      hasSummary && createConfidenceSummary(results[0].subreddit, confidence),
      createRanking(results, { valueTitle: "Fit, of 1" }),
      !isStaticSite && createMethodComparison({ plus, minus }, unavailable, query.has("compare")),
    ];
    return { elements, inputNames, resultNames: getSubredditNames(results) };
  },
};

/** Format the names `plus` and `minus` in the usual order of an analogy: "a - b + c". */
function formatExpression(plus, minus) {
  const [firstName, ...otherNames] = plus;
  const subtractedTerms = minus.map((name) => `- ${name}`);
  const addedTerms = otherNames.map((name) => `+ ${name}`);
  return [firstName, ...subtractedTerms, ...addedTerms].join(" ").trim();
}

/** Return the sentence that interprets `confidence`, a probability. */
function describeConfidence(confidence) {
  if (confidence >= HIGH_CONFIDENCE) return "A clear answer";
  if (confidence >= MEDIUM_CONFIDENCE) return "A likely answer";
  return "No clear answer, so take these as loose associations";
}

/** Create the box that shows the top result, `subreddit`, and its `confidence`. */
function createConfidenceSummary(subreddit, confidence) {
  const meter = createElement("meter", {
    value: confidence,
    low: MEDIUM_CONFIDENCE,
    high: HIGH_CONFIDENCE,
    optimum: 1,
    "aria-label": "Confidence",
  });
  const equalsSign = confidence >= MEDIUM_CONFIDENCE ? "=" : "≈";
  const percentage = Math.round(confidence * 100);
  return createResultSummary(
    `${equalsSign} ${subreddit}`,
    createNote(meter, ` ${percentage}% confidence. ${describeConfidence(confidence)}.`),
  );
}

/**
 * Create the collapsible comparison with the paper's methods. It calls the API only when opened.
 * @param {{plus: string[], minus: string[]}} terms
 * @param {object} unavailable The reason for each method that the snapshot lacks.
 * @param {boolean} isOpen Whether it is initially open.
 */
function createMethodComparison(terms, unavailable, isOpen) {
  const columns = createColumns([]);

  async function createMethodColumn([method, title]) {
    const { results, message } = unavailable[method]
      ? { message: unavailable[method] }
      : await callApi("analogy", { ...terms, method, k: COMPARISON_RESULT_COUNT }).catch(
          (error) => ({ message: error.message }),
        );
    const content = results
      ? createRanking(results, { valueTitle: "Cosine" })
      : createNote(message);
    return createSection(`${title} (${method})`, content);
  }

  async function handleToggle({ target: details }) {
    // The toggle event is asynchronous, so it also fires for a result that was never displayed.
    if (!details.isConnected) return;
    saveToUrl({ compare: details.open ? 1 : [] });
    if (!details.open) return;
    const sections = await Promise.all(Object.entries(PAPER_METHOD_TITLES).map(createMethodColumn));
    columns.replaceChildren(...sections);
  }

  return createElement(
    "details",
    { ontoggle: handleToggle, open: isOpen },
    createElement("summary", { id: "compare" }, "Compare with the paper’s methods"),
    createNote(
      "community2vec (Martin, 2017) needs far more data, and its scores are on another scale.",
    ),
    columns,
  );
}
