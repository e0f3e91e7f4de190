// Decides which subreddits a list on the static site may have.

/**
 * Return a function that is true for each row that a list may have, if its query holds the
 * subreddits `queryRows`. This is the server's `compute_list_hidden_mask`, negated.
 */
export function createVisibilityFilter(siteIndex, queryRows) {
  const isRiskFree = createRiskFilter(siteIndex, queryRows);
  const { allowedRows, evidence_counts: evidenceCounts } = siteIndex;
  const evidenceCount = [...queryRows].reduce((total, row) => total + evidenceCounts[row], 0);
  if (evidenceCount >= siteIndex.min_evidence_count) return isRiskFree;
  return (row) => allowedRows.has(row) && isRiskFree(row);
}

/** Like `createVisibilityFilter`, but without the allowlist, which a search of names lacks. */
export function createRiskFilter(siteIndex, queryRows) {
  const { suggestibleRows, topic_bits: topicBits, risk_bits: riskBits } = siteIndex;
  const queryRiskBits = [...queryRows].reduce((bits, row) => bits | riskBits[row], 0);
  return (row) => suggestibleRows.has(row) && !(topicBits[row] & queryRiskBits);
}
