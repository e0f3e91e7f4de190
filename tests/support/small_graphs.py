"""A minimal graph to load into TigerGraph, and a reader for the users that were stored."""

import numpy as np
from scipy.sparse import csr_array

from subatlas_loaders.common.graph import InteractionGraph


def make_reply_chain(users=("ada", "bob", "cy")):
    """Return a path of `users` with 2 replies per edge, and 3 comments each in one subreddit."""
    reply_counts = 2.0 * (np.eye(len(users), k=1) + np.eye(len(users), k=-1))
    comment_counts = np.full((len(users), 1), 3.0)
    return InteractionGraph(
        list(users), ["baking"], csr_array(comment_counts), csr_array(reply_counts)
    )


def read_stored_users(connection):
    """Return the `idx` of each user on the server, by name."""
    page = connection.run_query("user_page", lo=0, hi=1000)["Page"]
    return {user["v_id"]: user["attributes"]["idx"] for user in page}
