"""Construction of the graph back end that the `graph` setting selects."""

from subatlas.graph.backend import GraphBackend
from subatlas.settings import Settings


def open_backend(settings: Settings) -> GraphBackend:
    """Create the back end named by `settings.graph`, importing only that one's libraries.

    Raises `TigerGraphError` if it is TigerGraph and the server cannot be reached.
    """
    if settings.graph == "embedded":
        from subatlas.graph.embedded import EmbeddedBackend

        return EmbeddedBackend(settings.seed)

    from subatlas.graph.tigergraph import TigerGraphBackend
    from subatlas_loaders.tigergraph.connection import open_connection

    return TigerGraphBackend(open_connection(settings.to_tigergraph_server()))
