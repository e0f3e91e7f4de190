// The Search view. It shows a subreddit's profile (`subreddit` in the URL), the matches of a topic
// search (`q`), or the members of a map cluster (`cluster`), which the page calls a region.

import { buildSubredditPath, callApi, isStaticSite } from "./api.js";
import {
  createChipList,
  createForm,
  createHeading,
  createLink,
  createNote,
  createRanking,
  createSection,
  createSensitiveBadge,
  createShowMoreButton,
  createSubredditLink,
  createSuggestionSection,
  createTextField,
  getRequestedRowCount,
  SENSITIVE_DESCRIPTION,
} from "./components.js";
import { createElement } from "./dom.js";
import { formatClusterTitle, formatCount, formatNumber, formatSubredditName } from "./format.js";
import { ApiError } from "./http.js";
import { loadLayout } from "./map.js";
import {
  getSubredditNames,
  MAX_NAME_LENGTH,
  resolveNames,
  searchSubreddits,
  stripSubredditUrls,
  tryFindCanonicalName,
} from "./names.js";
import { buildSubredditUrl, buildUrl, isAdultEnabled, navigate } from "./router.js";

const NEIGHBOUR_COUNT = 15;
const PAGE_SIZE = 15;
const MAX_TOPIC_LENGTH = 300;
const USER_COUNT_COLUMN = { valueTitle: "Users", formatValue: ({ users }) => formatNumber(users) };
const SIMILARITY_COLUMN = {
  valueTitle: "Similarity",
  formatDetail: ({ shared_users: count }) => count !== null && formatCount(count, "shared user"),
};

/** @type {import("./tabs.js").View} */
export const searchView = {
  title: "Search",
  parameters: ["subreddit", "q", "cluster"],
  introduction:
    "Each dot is a subreddit, and those with similar users lie close together. " +
    "Pick a region or a name, or search for one.",

  buildExamples: ({ names }) =>
    names.map((subreddit) => ({ label: subreddit, parameters: { subreddit } })),

  createForms(query) {
    const searchField = createTextField({
      id: "q",
      label: isStaticSite ? "Subreddit" : "Subreddit or topic",
      placeholder: isStaticSite ? "A name" : "A name, or words",
      value: query.get("subreddit") ?? query.get("q") ?? "",
      autocomplete: { submitOnSelect: true, isSingleName: true },
    });
    async function handleSubmit(text) {
      const subreddit = await tryFindCanonicalName(text);
      navigate(
        subreddit ? buildSubredditUrl(subreddit) : buildUrl({ q: stripSubredditUrls(text) }),
      );
    }
    return [createForm("Search", [searchField], handleSubmit)];
  },

  renderResult(query, status) {
    if (query.has("subreddit")) return renderProfile(query.get("subreddit"), status);
    if (query.has("q")) return renderSearchResults(query.get("q"), status);
    return renderCluster(parseInt(query.get("cluster")), status);
  },
};

/** Render the profile and the nearest neighbours of the subreddit `requestedName`. */
async function renderProfile(requestedName, status) {
  const { unavailable } = status;
  const [name] = await resolveNames([requestedName]);
  const [profile, { results: neighbours = [], estimated, message }] = await Promise.all([
    callApi(buildSubredditPath(name)),
    fetchNeighbours(name, unavailable),
  ]);
  const { cluster, keywords, users: userCount, comments: commentCount } = profile;
  const isHidden = (profile.adult || profile.crude) && !isAdultEnabled();
  const relatedLinks = [
    profile.url && createExternalLink(profile.url),
    !unavailable.hybrid && createLink({ like: name }, "Recommend from this"),
    !unavailable.overlap && createLink({ view: "overlap", from: name }, "Overlap with…"),
    !unavailable.topics && createLink({ q: name }, "Search as a topic"),
  ];
  const elements = [
    createHeading(formatSubredditName(name, status)),
    profile.sensitive && createNote(createSensitiveBadge(), ` ${SENSITIVE_DESCRIPTION}.`),
    isHidden &&
      createNote(
        profile.adult ? "It is an adult subreddit." : "Its name counts as adult.",
        status.allow_include_adult && " Switch those on to see its place and its real neighbours.",
      ),
    profile.title && createElement("p", {}, createElement("strong", {}, profile.title)),
    profile.description && createElement("p", {}, profile.description),
    createNote(
      formatCount(userCount, "user"),
      commentCount !== null && ` · ${formatCount(commentCount, "comment")}`,
      profile.subscribers !== null && ` · ${formatCount(profile.subscribers, "subscriber")}`,
    ),
    cluster &&
      !isHidden &&
      createNote(
        "In the region ",
        createLink({ cluster: cluster.id }, formatClusterTitle(cluster)),
      ),
    !cluster &&
      !unavailable.map &&
      createNote("It is not on the map, which has the largest subreddits of the last build."),
    keywords.length && createNote(`Words: ${keywords.join(", ")}`),
    createChipList(relatedLinks.filter(Boolean)),
    createSection(
      estimated ? "Neighbours, estimated from its text" : "Neighbours",
      message ? createNote(message) : createRanking(neighbours, SIMILARITY_COLUMN),
    ),
  ];
  return { elements, inputNames: [name], resultNames: getSubredditNames(neighbours) };
}

/** Create the link to `url`, the address of a subreddit on Reddit or on another platform. */
function createExternalLink(url) {
  const platformName = new URL(url).hostname.replace(/^www\.reddit\.com$/, "Reddit");
  return createElement("a", { href: url, rel: "noreferrer" }, `Open on ${platformName}`);
}

/**
 * Return the neighbours of `subreddit` as `results`, or a `message` that says why it has none.
 * @throws {ApiError} Only if the error is retryable, so that the page offers to retry.
 */
async function fetchNeighbours(subreddit, unavailable) {
  if (unavailable.svd) return { message: unavailable.svd };
  try {
    return await callApi(`${buildSubredditPath(subreddit)}/similar`, { k: NEIGHBOUR_COUNT });
  } catch (error) {
    if (error.isRetryable) throw error;
    return { message: error.message };
  }
}

/** Render the subreddits whose topic matches `text`, followed by those whose name does. */
async function renderSearchResults(text, { unavailable }) {
  const rowCount = getRequestedRowCount(PAGE_SIZE);
  const topic = text.trim().slice(0, MAX_TOPIC_LENGTH);
  const [nameResponse, topicResponse] = await Promise.all([
    searchSubreddits(text, { k: rowCount }),
    unavailable.topics || !topic
      ? callApi("subreddits", { q: topic.slice(0, MAX_NAME_LENGTH), k: rowCount })
      : callApi("topic", { q: topic, k: rowCount }),
  ]);
  const topicMatchNames = getSubredditNames(topicResponse.results);
  const nameOnlyResults = nameResponse.results.filter(
    ({ subreddit }) => !topicMatchNames.includes(subreddit),
  );
  const results = [...topicResponse.results, ...nameOnlyResults].slice(0, rowCount);
  const resultNames = getSubredditNames(results);
  const suggestions = nameResponse.suggestions.filter((name) => !resultNames.includes(name));
  const elements = [
    createHeading(`About “${topic}”`),
    unavailable.topics && createNote("Only names are searched here."),
    createRanking(results, USER_COUNT_COLUMN),
    createShowMoreButton(results.length, PAGE_SIZE),
    suggestions.length && createSuggestionSection(suggestions.map(createSubredditLink)),
  ];
  return { elements, resultNames };
}

/** Render the members of the map cluster `clusterId`, largest first. */
async function renderCluster(clusterId, status) {
  const { points, clusters } = await loadLayout(status);
  const region = clusters.find(({ id }) => id === clusterId);
  if (!region) throw new ApiError("The map has no such region. It may have been drawn anew.");
  const members = points.filter(({ cluster }) => cluster === clusterId);
  const visibleMembers = members.slice(0, getRequestedRowCount(PAGE_SIZE));
  const elements = [
    createHeading(formatClusterTitle(region)),
    createNote(`A region of ${formatCount(members.length, "subreddit")}.`),
    createRanking(visibleMembers, USER_COUNT_COLUMN),
    visibleMembers.length < members.length &&
      createShowMoreButton(visibleMembers.length, PAGE_SIZE),
  ];
  return { elements, clusterId };
}
