// The Recommend view: a list that updates as the visitor adds likes, dislikes or a user.

import { callApi } from "./api.js";
import {
  createButton,
  createChipList,
  createErrorMessage,
  createForm,
  createHeading,
  createNote,
  createRanking,
  createShowMoreButton,
  createSuggestionSection,
  createTextField,
  getRequestedRowCount,
} from "./components.js";
import { createElement } from "./dom.js";
import { ApiError } from "./http.js";
import {
  getSubredditNames,
  normalizeSubredditName,
  normalizeUserName,
  parseTerms,
  resolveNames,
  searchSubreddits,
  tryFindCanonicalName,
} from "./names.js";
import { getCurrentQuery, isAdultEnabled, updateQuery } from "./router.js";

const PAGE_SIZE = 10;
const DEFAULT_NOVELTY = 0.5;
const FEEDBACK_LABELS = { like: "More like this", dislike: "Not this" };

/** @type {import("./tabs.js").View} */
export const recommendationsView = {
  title: "Recommend",
  parameters: ["like", "user", "dislike"],
  requiredFeature: "hybrid",

  createForms(query) {
    const likeField = createTextField({
      id: "like",
      label: "Add a subreddit you like",
      placeholder: "A name",
      autocomplete: { submitOnSelect: true },
    });
    const userField = createTextField({
      id: "user",
      label: "Or start from a user",
      placeholder: "u/name",
      autocomplete: false,
    });
    const setUser = (text) => updateRecommendationQuery({ user: normalizeUserName(text) });
    return [
      createForm("Add", [likeField], addFeedbackFromText),
      createForm("Use", [userField], setUser, { class: "needs-users" }),
      createChipList([
        ...query.getAll("user").map((name) => createRemoveButton("user", name, `u/${name}`)),
        ...query.getAll("like").map((name) => createRemoveButton("like", name, name)),
        ...query
          .getAll("dislike")
          .map((name) => createRemoveButton("dislike", name, `not ${name}`)),
      ]),
      createNoveltySlider(getNovelty(query)),
    ];
  },

  async renderResult(query, status) {
    const requestedUser = query.has("user") ? normalizeUserName(query.get("user")) : null;
    const likes = query.getAll("like");

    const isUserUnknown =
      requestedUser !== null && (status.public || !(await isKnownUser(requestedUser)));
    const knownUser = isUserUnknown ? null : requestedUser;
    const response = await fetchRecommendations(query, knownUser);
    // `resolveNames` throws an error that lists every unknown like, with suggestions.
    if (response.code === "unknown_subreddit") await resolveNames(likes);
    if (response.detail) throw new ApiError(response.detail);

    const { results, unknown: unknownNames } = response;
    const knownLikes = likes.filter((name) => !unknownNames.includes(name));
    const isPersonalized = knownUser !== null || knownLikes.some(Boolean);
    const elements = [
      isUserUnknown &&
        createErrorMessage(
          `There is no u/${requestedUser} in this data. Pick what they like instead.`,
        ),
      createHeading(formatTitle(knownUser, knownLikes)),
      !isPersonalized && createNote("Say which of these you want more of, and the list follows."),
      unknownNames.length && createNote(`Not in this data: ${unknownNames.join(", ")}.`),
      knownLikes.length < likes.length && (await createCorrectionSection(unknownNames[0])),
      createRanking(results, {
        valueTitle: "Chance it is next",
        formatValue: formatProbability,
        formatDetail: formatReason,
        createActions: createFeedbackButtons,
      }),
      createShowMoreButton(results.length, PAGE_SIZE),
    ];
    const resultNames = isPersonalized ? getSubredditNames(results) : [];
    return { elements, inputNames: knownLikes, resultNames };
  },
};

/** Return true if `user` is in the data. A query with likes would accept any user. */
async function isKnownUser(user) {
  const { answers } = await callApi("recommendations", {}, { queries: [{ user, k: 1 }] });
  return answers[0].code !== "unknown_user";
}

/** Return the recommendations for the URL's `query` and `user` (or null), as a batch of one. */
async function fetchRecommendations(query, user) {
  const request = {
    user,
    likes: query.getAll("like").map(normalizeSubredditName),
    dislike: query.getAll("dislike").map(normalizeSubredditName),
    novelty: getNovelty(query),
    k: getRequestedRowCount(PAGE_SIZE),
    include_adult: isAdultEnabled(),
  };
  const { answers } = await callApi("recommendations", {}, { queries: [request] });
  return answers[0];
}

/** Return the `novelty` in `query`, or `DEFAULT_NOVELTY` unless it is a number from 0 to 1. */
function getNovelty(query) {
  const novelty = parseFloat(query.get("novelty"));
  return novelty >= 0 && novelty <= 1 ? novelty : DEFAULT_NOVELTY;
}

/** Return the values of the URL parameter `parameter` that are not in `excludedNames`. */
function getValuesExcept(parameter, excludedNames) {
  const values = getCurrentQuery().getAll(parameter);
  return values.filter((name) => !excludedNames.includes(name));
}

/** Apply `changes` to the URL. Remove the camera position `at`, so the map fits the new list. */
function updateRecommendationQuery(changes) {
  updateQuery({ ...changes, view: "recommendations", at: [] });
}

/** Add the names `like` and `dislike` to the URL, replacing any earlier feedback on them. */
function addFeedback({ like = [], dislike = [] }) {
  const addedNames = [...like, ...dislike];
  updateRecommendationQuery({
    like: [...getValuesExcept("like", addedNames), ...like],
    dislike: [...getValuesExcept("dislike", addedNames), ...dislike],
  });
}

/** Add each name in `text` as a like, or as a dislike if it follows a minus sign. */
async function addFeedbackFromText(text) {
  const { plus, minus } = await parseTerms(text);
  const like = await canonicalizeNames(plus);
  const dislike = await canonicalizeNames(minus);
  addFeedback({ like, dislike });
}

/** Return the distinct `names` as the data spells them. An unknown name is only normalized. */
async function canonicalizeNames(names) {
  const canonicalNames = await Promise.all(
    names.map(async (name) => (await tryFindCanonicalName(name)) ?? normalizeSubredditName(name)),
  );
  return [...new Set(canonicalNames)];
}

/** Create buttons that replace the like `unknownName` by a similar name. Return null if none. */
async function createCorrectionSection(unknownName) {
  const { suggestions } = await searchSubreddits(unknownName, { k: 1 });
  if (!suggestions.length) return null;
  const replaceLike = (name) =>
    updateRecommendationQuery({ like: [...getValuesExcept("like", [unknownName, name]), name] });
  const buttons = suggestions.map((name) => createButton(name, () => replaceLike(name)));
  return createSuggestionSection(buttons);
}

/** Return the heading of the list for `user` (or null) and `likes`. */
function formatTitle(user, likes) {
  if (user !== null) return `For u/${user}`;
  const likeList = likes.join(", ");
  return likeList ? `If you like ${likeList}` : "Places to start";
}

/** Format a result's `score` as a percentage. A `filler`, which only pads the list, has none. */
function formatProbability({ score, filler }) {
  if (filler) return "";
  const decimalCount = score < 0.1 ? 1 : 0;
  return `${(100 * score).toFixed(decimalCount)}%`;
}

/** Return the explanation of a result. `because` lists the subreddits that led to it. */
function formatReason({ because, filler }) {
  if (filler) return "popular with everyone";
  return because.length ? `because of ${because.join(", ")}` : "";
}

/** Create the like and dislike buttons of a result. */
function createFeedbackButtons({ subreddit }) {
  return Object.entries(FEEDBACK_LABELS).map(([parameter, label]) =>
    createButton(label, () => addFeedback({ [parameter]: [subreddit] }), {
      "aria-label": `${label}: ${subreddit}`,
    }),
  );
}

/** Create a button with the text `label` that removes `name` from the URL parameter `parameter`. */
function createRemoveButton(parameter, name, label) {
  const removeName = () =>
    updateRecommendationQuery({ [parameter]: getValuesExcept(parameter, [name]) });
  return createButton(`${label} ×`, removeName, { "aria-label": `Remove ${label}`, title: label });
}

/** Create the slider for the URL parameter `novelty`, at the initial `value`. */
function createNoveltySlider(value) {
  const input = createElement("input", {
    id: "novelty",
    type: "range",
    min: 0,
    max: 1,
    step: 0.1,
    value,
    onchange: ({ target }) => updateRecommendationQuery({ novelty: target.value }),
    "aria-label": "Novelty",
  });
  return createElement("p", { class: "slider note" }, "Well known", input, "Less known");
}
