"""Deletion from a TigerGraph server of the users who have a tombstone."""

from subatlas_loaders.store.tombstones import Tombstones
from subatlas_loaders.tigergraph.connection import ServerConnection, create_retrier
from subatlas_loaders.tigergraph.deployment import has_managed_graph, install_query
from subatlas_loaders.tigergraph.failures import EndpointNotFoundError

USERS_PER_PAGE = 20_000


def erase_from_graph(connection: ServerConnection, user_count: int, tombstones: Tombstones) -> int:
    """Delete each forgotten user by id and return their count, or raise `TigerGraphError`.

    `user_count` is an exclusive upper bound on the vertices' `idx`. The names are read from the
    server, since `tombstones` holds only hashes.
    """
    retrier = create_retrier()
    if not retrier(has_managed_graph, connection):
        return 0
    # A query left running by a killed build would write to the deleted vertices.
    retrier(connection.abort_queries)
    deleted_count = 0
    for start in range(0, user_count, USERS_PER_PAGE):
        names = _find_forgotten_users(connection, start, tombstones)
        for name in names:
            retrier(connection.delete_vertex, "User", name)
        # Read the page again to confirm the deletions.
        if names and (remaining_names := _find_forgotten_users(connection, start, tombstones)):
            cause = f"{len(remaining_names)} of {len(names)} still exist after the request"
            raise connection.create_error("delete User vertices", cause)
        deleted_count += len(names)
    return deleted_count


def _find_forgotten_users(
    connection: ServerConnection, start: int, tombstones: Tombstones
) -> list[str]:
    """Return the forgotten names in the page of users whose `idx` begins at `start`."""
    bounds = {"lo": start, "hi": start + USERS_PER_PAGE}
    try:
        result = connection.run_with_retries("user_page", **bounds)
    except EndpointNotFoundError:  # An interrupted deployment leaves the query uninstalled.
        install_query(connection, "user_page")
        result = connection.run_with_retries("user_page", **bounds)
    return [user["v_id"] for user in result["Page"] if tombstones.is_forgotten(user["v_id"])]
