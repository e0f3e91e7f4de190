// The Overlap view: the users that two subreddits share, and the other subreddits of those users.

import { callApi } from "./api.js";
import {
  createForm,
  createHeading,
  createNote,
  createRanking,
  createResultSummary,
  createSection,
  createShowMoreButton,
  createTextField,
  getRequestedRowCount,
} from "./components.js";
import { formatCount, formatNumber } from "./format.js";
import { getSubredditNames, normalizeSubredditName, resolveNames } from "./names.js";
import { buildUrl, navigate } from "./router.js";

const PAGE_SIZE = 10;

/** @type {import("./tabs.js").View} */
export const overlapView = {
  title: "Overlap",
  parameters: ["a", "b"],
  requiredFeature: "overlap",
  introduction: "See how many people two subreddits share, and where else those people are.",

  buildExamples: ({ namePairs }) =>
    namePairs.map(([a, b]) => ({ label: `${a} and ${b}`, parameters: { a, b } })),

  createForms(query) {
    // The parameter `from` fills in the first field without running the query.
    const firstName = query.get("a") ?? query.get("from") ?? "";
    const secondName = query.get("b") ?? "";
    const fields = [
      createTextField({ id: "a", label: "One subreddit", placeholder: "A name", value: firstName }),
      createTextField({ id: "b", label: "Another", placeholder: "A name", value: secondName }),
    ];
    function handleSubmit(firstText, secondText) {
      navigate(
        buildUrl({ a: normalizeSubredditName(firstText), b: normalizeSubredditName(secondText) }),
      );
    }
    return [createForm("Compare", fields, handleSubmit)];
  },

  async renderResult(query) {
    const [firstName, secondName] = await resolveNames([
      query.get("a") ?? "",
      query.get("b") ?? "",
    ]);
    const response = await callApi("overlap", {
      a: firstName,
      b: secondName,
      k: getRequestedRowCount(PAGE_SIZE),
    });
    const { shared_users: sharedUserCount, results } = response;
    const firstFraction = formatSharedFraction(sharedUserCount, firstName, response.users_a);
    const secondFraction = formatSharedFraction(sharedUserCount, secondName, response.users_b);
    const ranking = createRanking(results, {
      valueTitle: "Times as common",
      formatValue: (result) => result.lift.toFixed(1),
      formatDetail: (result) => `${result.shared_users} of them`,
    });
    const elements = [
      createHeading(`${firstName} and ${secondName}`),
      createResultSummary(
        formatCount(sharedUserCount, "shared user"),
        createNote(`${firstFraction}, and ${secondFraction}. `),
        createNote(`That is ${response.lift.toFixed(1)} times what chance would give.`),
      ),
      createSection("Where else they are", ranking),
      createShowMoreButton(results.length, PAGE_SIZE),
    ];
    return {
      elements,
      inputNames: [firstName, secondName],
      resultNames: getSubredditNames(results),
    };
  },
};

/** Format `sharedUserCount` as a percentage of the `userCount` of `subreddit`. */
function formatSharedFraction(sharedUserCount, subreddit, userCount) {
  const percentage = Math.round((100 * sharedUserCount) / userCount);
  return `${percentage}% of ${subreddit}’s ${formatNumber(userCount)}`;
}
