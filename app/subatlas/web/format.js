// Formatting of numbers and clusters for display.

/** Format `value` with thousands separators, as in "1,200". */
export function formatNumber(value) {
  return value.toLocaleString("en");
}

/** Format `count` followed by `noun`, which gains an "s" unless `count` is 1. */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Format `value` with an explicit sign and one decimal, as in "+1.5". */
export function formatSigned(value) {
  return `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
}

/** Return true if the `label` of a cluster is a topic, and not the first subreddit in `name`. */
export function hasTopicLabel({ label, name }) {
  return label !== name.split(", ")[0];
}

/** Format a cluster as its topic, if it has one, followed by its most typical members. */
export function formatClusterTitle(cluster) {
  return hasTopicLabel(cluster) ? `${cluster.label}: ${cluster.name}` : cluster.name;
}

/** Return `name` with the prefix `r/`, unless the snapshot of `status` is from another platform. */
export function formatSubredditName(name, status) {
  return status.settings.reddit_names === false ? name : `r/${name}`;
}
