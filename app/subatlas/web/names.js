// Parses typed or pasted text into subreddit and user names, and resolves them against the data.

import { callApi } from "./api.js";
import { ApiError } from "./http.js";

export const MAX_NAME_LENGTH = 100;
/** Each is read as a minus sign. The hyphen is last, so that it is literal in a character class. */
const DASHES = "−–—‐‑-";
/** The characters that separate the names of a list or a sum. */
export const SEPARATORS = `,;+${DASHES}`;

const REDDIT_HOST_PATTERN = "(?:https?://)?[\\w.]*reddit\\.com/";
// The path, query and fragment after a subreddit's name. They may contain dashes, but a dash after
// a slash or before another link is a minus sign, and ends the URL.
const URL_SUFFIX_PATTERN = `(?:[/?#](?:(?!(?<=/)[${DASHES}]|[${DASHES}](?:/?r/|https?:))[^\\s,+])*)?`;
/** Matches a subreddit's URL, `r/name` or `/r/name/`. Group 1 is the name. */
const SUBREDDIT_URL_REGEX = new RegExp(
  `(?:${REDDIT_HOST_PATTERN}|(?<![\\w/])/?)r/([^\\s/?#=${SEPARATORS}]+)${URL_SUFFIX_PATTERN}`,
  "gi",
);
/** Matches a user's URL, `u/name` or `/user/name/`. Group 1 is the name. */
const USER_URL_REGEX = /^(?:\S*reddit\.com)?\/?u(?:ser)?\/([^\s/?#]+)\S*$/i;
/** Matches one term of a sum. Group 1 is the separators before it, and group 2 its text. */
const TERM_REGEX = new RegExp(`([${SEPARATORS}\\s]*)([^${SEPARATORS}]+)`, "g");
/** Matches text such as "sci-fi@lemmy.world", which is either one name or a difference. */
const HYPHENATED_WORD_REGEX = /[\p{L}\p{N}_.@]+(?:-[\p{L}\p{N}_.@]+)+/gu;
/** A control character, which no name contains. */
const MASKED_HYPHEN = "\0";

/** Replace each subreddit URL or `r/name` in `text` by the name, and remove a trailing "=". */
export function stripSubredditUrls(text) {
  return text.replace(SUBREDDIT_URL_REGEX, "$1").replace(/=\s*$/, "").trim();
}

/** Return the user name in `text`, which may be a profile URL or `u/name`. */
export function normalizeUserName(text) {
  return text.trim().replace(USER_URL_REGEX, "$1").slice(0, MAX_NAME_LENGTH);
}

/** Return `text` as one subreddit name. Names have no spaces: "wood working" is "woodworking". */
export function normalizeSubredditName(text) {
  return stripSubredditUrls(text).replace(/\s+/g, "").slice(0, MAX_NAME_LENGTH);
}

/** Return the subreddit name of each of `results`. */
export function getSubredditNames(results) {
  return results.map(({ subreddit }) => subreddit);
}

/** Search subreddit names for `text`. `parameters` are further query parameters, such as `k`. */
export function searchSubreddits(text, parameters) {
  return callApi("subreddits", { q: normalizeSubredditName(text), ...parameters });
}

/**
 * Return the name that equals `text` apart from case, as the data spells it, or null.
 * An exact name finds a subreddit that lists hide, unless the server forbids showing it.
 */
export async function findCanonicalName(text) {
  const { results } = await searchSubreddits(text, { k: 1 });
  const topName = results[0]?.subreddit;
  return topName?.toLowerCase() === normalizeSubredditName(text).toLowerCase() ? topName : null;
}

/** Like `findCanonicalName`, but return null if the request fails. */
export function tryFindCanonicalName(text) {
  return findCanonicalName(text).catch(() => null);
}

/** Replace each hyphen of `text` that is within a name of the data, and so is not a minus sign. */
async function maskHyphensInNames(text) {
  const words = text.match(HYPHENATED_WORD_REGEX) ?? [];
  const names = await Promise.all(words.map(tryFindCanonicalName));
  const knownWords = new Set(words.filter((_, index) => names[index]));
  return text.replace(HYPHENATED_WORD_REGEX, (word) =>
    knownWords.has(word) ? word.replaceAll("-", MASKED_HYPHEN) : word,
  );
}

/**
 * Parse a sum such as "nba - chicago + boston". Text after "=" is ignored.
 * Words separated by spaces are one name if the data has their concatenation. Otherwise the first
 * word takes the preceding sign, and the others are added.
 * @param {string} text
 * @returns {Promise<{plus: string[], minus: string[]}>}
 */
export async function parseTerms(text) {
  const terms = { plus: [], minus: [] };
  const expression = await maskHyphensInNames(stripSubredditUrls(text).split("=")[0]);
  for (const [, separators, termText] of expression.matchAll(TERM_REGEX)) {
    const words = termText.replaceAll(MASKED_HYPHEN, "-").split(/\s+/).filter(Boolean);
    const joinedName = words.length > 1 ? await tryFindCanonicalName(termText) : null;
    const [firstName, ...otherNames] = joinedName ? [joinedName] : words;
    const isSubtracted = [...DASHES].some((dash) => separators.includes(dash));
    if (firstName) terms[isSubtracted ? "minus" : "plus"].push(firstName);
    terms.plus.push(...otherNames);
  }
  return terms;
}

/** Parse `text` as in `parseTerms`, and return all of its names without their signs. */
export async function parseNameList(text) {
  const { plus, minus } = await parseTerms(text);
  return [...plus, ...minus];
}

/**
 * Return `names` as the data spells them.
 * @param {string[]} names
 * @throws {ApiError} If a name is empty or unknown. The message lists every unknown name, and
 *   `suggestions` are for the first.
 */
export async function resolveNames(names) {
  if (!names.every(normalizeSubredditName)) throw new ApiError("Name a subreddit in each box.");
  const canonicalNames = await Promise.all(names.map(findCanonicalName));
  const unknownNames = names.filter((_, index) => !canonicalNames[index]);
  if (!unknownNames.length) return canonicalNames;
  const { suggestions } = await searchSubreddits(unknownNames[0], { k: 1 });
  const quotedNames = unknownNames.map((name) => `“${name.slice(0, MAX_NAME_LENGTH)}”`);
  throw new ApiError(`There is no subreddit ${quotedNames.join(" or ")} in this data.`, {
    unknownName: unknownNames[0],
    suggestions,
  });
}

/** Resolve two lists in one call of `resolveNames`, so that one error covers both. */
export async function resolveNameLists(firstNames, secondNames) {
  const canonicalNames = await resolveNames([...firstNames, ...secondNames]);
  return [canonicalNames.slice(0, firstNames.length), canonicalNames.slice(firstNames.length)];
}
