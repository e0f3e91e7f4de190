"""Rates in the real dump of 2024-02, as fractions of all comments.

They are derived from Arctic Shift's counts of each JSON key.
"""

PROFILE_PAGE_RATE = 0.01
"""Comments on a user's profile page, whose `subreddit` is `u_NAME`."""
DELETED_AUTHOR_RATE = 0.035
"""Comments by `[deleted]`, measured as those without `author_premium`, which every account has."""
DELETED_LATER_RATE = 0.031
"""Comments with `_meta.was_deleted_later`: the dump has an author and body that Reddit deleted."""
REMOVED_LATER_RATE = 0.012
"""The subset of `DELETED_LATER_RATE` whose `removal_type` is `removed`, not `deleted`."""
