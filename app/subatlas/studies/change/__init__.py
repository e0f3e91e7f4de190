"""Change on one scale: scores of users and periods on a fixed axis, and subreddit drift."""
