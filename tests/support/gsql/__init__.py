"""A strict interpreter for the subset of GSQL that subatlas ships. Only the tests use it.

It follows the vendor's language reference, and is no evidence of how a server behaves beyond that.
Where the reference leaves a result undefined, it raises `GsqlError`. Where the reference leaves an
order undefined, it shuffles, so that a query that depends on the order fails its tests.

`GsqlDatabase.execute` is the entry point. It parses each query (`syntax.py`), and type-checks and
compiles it to a Python function (`query.py`), which runs on an in-memory graph (`store.py`).
"""

from .database import GsqlDatabase
from .errors import GsqlError, UnsupportedGsqlError

__all__ = ["GsqlDatabase", "GsqlError", "UnsupportedGsqlError"]
