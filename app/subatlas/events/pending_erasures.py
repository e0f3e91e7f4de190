"""The erasures that were requested and have not finished, as marker files that survive a crash."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subatlas_loaders.common.files import fsync_path, make_data_directory


class PendingErasures:
    """The directory `pending-erasures` in `data_directory`. Its files name nobody."""

    def __init__(self, data_directory: Path) -> None:
        self.directory = data_directory / "pending-erasures"

    def count_markers(self) -> int:
        return len(self._list_markers())

    @contextmanager
    def mark_request(self) -> Iterator[None]:
        """Keep a durable marker for the tombstone that the caller writes in this context.

        The marker precedes the tombstone, in case of a crash between the two. It is renamed
        afterwards, so that an erasure that started in between does not remove it.
        """
        make_data_directory(self.directory)
        marker = self.directory / secrets.token_hex(8)
        marker.touch()
        fsync_path(self.directory)
        fsync_path(self.directory.parent)
        yield
        marker.with_suffix(".ready").touch()
        fsync_path(self.directory)
        marker.unlink(missing_ok=True)

    @contextmanager
    def clear_on_success(self) -> Iterator[None]:
        """Remove the markers that exist on entry, unless the erasure in this context raises."""
        markers = self._list_markers()
        yield
        for marker in markers:
            marker.unlink(missing_ok=True)

    def _list_markers(self) -> list[Path]:
        return list(self.directory.glob("*"))
