"""Reading files over HTTP, by `http(s)://` or `hf://` URL, with retries and no local copy.

The Hub's client lists `hf://` directories and supplies their addresses and token. The transfer
uses httpx directly, because fsspec's HTTP file system reports 429 and 5xx as a missing file and
cannot resume a dropped stream.

A URL's user information and query may be credentials. They are sent to the server, and appear in
no name, fingerprint or message.
"""

import hashlib
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import IO, Any, NamedTuple

import httpx
import tenacity
from typing_extensions import Buffer

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.progress import log
from subatlas_loaders.common.urls import redact_url

TIMEOUT_SECONDS = 60
MAX_ATTEMPTS = 6
"""Consecutive requests that transfer nothing new, after which a download fails."""
FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 300
FINGERPRINT_PREFIX_BYTES = 2**16
DATA_FILE_PATTERN = re.compile(r"\.(parquet|zst|zst_blocks|gz|bz2|xz|jsonl?|ndjson|csv|tsv)$")


class TransientHttpError(Exception):
    """A failure that a retry may resolve: a dropped connection, 429 or 5xx."""

    def __init__(self, cause: str, retry_after_seconds: float = 0) -> None:
        super().__init__(cause)
        self.retry_after_seconds = retry_after_seconds


class RemoteFileMetadata(NamedTuple):
    """The size in bytes and the version of a remote file, from its response headers."""

    size: int | None = None
    version: str = ""
    """The ETag or else Last-Modified, or empty if the server sends neither."""


class DownloadChunk(NamedTuple):
    """Consecutive bytes of a remote file, with the metadata of the response that held them."""

    content: bytes
    metadata: RemoteFileMetadata
    is_partial_content: bool
    """Whether the server honoured the Range header."""


@dataclass(frozen=True)
class RemoteFile:
    """An input file on an HTTP server or on the Hugging Face Hub."""

    name: str
    """The URL as the user gave it, without credentials."""
    url: str = field(repr=False)
    is_on_hub: bool = False

    def __str__(self) -> str:
        return self.name

    @property
    def location(self) -> str:
        """`name`, with a short hash of any query, since that may be what selects the file."""
        query = self.url.partition("?")[2]
        return f"{self.name}#{_hash_text(query)}" if query else self.name

    @cached_property
    def metadata(self) -> RemoteFileMetadata:
        """The metadata from a HEAD request, or else from a 1-byte GET. Empty if both fail."""
        with (
            suppress(InvalidInputError, TransientHttpError),
            self._send_request("HEAD", {}) as response,
        ):
            return _parse_metadata(response)
        with suppress(InvalidInputError):  # Reported when the file is read.
            if chunk := self._fetch_first_byte():
                return chunk.metadata
        return RemoteFileMetadata()

    @cached_property
    def fingerprint(self) -> str | None:
        """`size:version:location`, as for a local file. None if the server gives no size."""
        size, version = self.metadata
        if size and not version:  # Without a version header, the first bytes identify the version.
            with suppress(InvalidInputError):
                chunks = self.iter_chunks(0, FINGERPRINT_PREFIX_BYTES)
                version = b"".join(chunk.content for chunk in chunks).hex()
        return None if size is None else f"{size}:{_hash_text(version)}:{self.location}"

    def open(self) -> io.RawIOBase:
        """Open the file: seekable if it is Parquet on a server with ranges, else as a stream."""
        if self.name.endswith(".parquet"):
            probe = self._fetch_first_byte()
            # Parquet starts with "PAR1". Another first byte may be a compressed Parquet file.
            if (
                probe
                and probe.is_partial_content
                and probe.metadata.size
                and probe.content[:1] == b"P"
            ):
                return _HttpRangeReader(self, probe.metadata)
        return _HttpStreamReader(self.iter_chunks(0, None))

    def iter_chunks(
        self, start: int, end: int | None, expected_metadata: RemoteFileMetadata | None = None
    ) -> Generator[DownloadChunk, None, None]:
        """Yield bytes `start` to `end` (exclusive; None for all), resuming after each failure.

        Raises `InvalidInputError` if the retries run out, or if a response's metadata differs from
        `expected_metadata`, which defaults to that of the first response.
        """
        while True:  # A failure after some progress restarts here, with a new retry budget.
            for attempt in _create_retrier(self.name):
                with attempt, closing(self._download_range(start, end)) as chunks:
                    # Only a failure before the first chunk counts towards MAX_ATTEMPTS.
                    chunk = next(chunks, None)
                    try:
                        while chunk:
                            expected_metadata = expected_metadata or chunk.metadata
                            if chunk.metadata != expected_metadata:
                                raise InvalidInputError(
                                    "changed on the server during the download."
                                )
                            start += len(chunk.content)
                            yield chunk
                            chunk = next(chunks, None)
                        return
                    except TransientHttpError as error:
                        log.info(f"{self.name}: {error}. Resuming at byte {start:,}.")

    def _fetch_first_byte(self) -> DownloadChunk | None:
        """Return the chunk with the first byte, or None if the file is empty."""
        chunks = list(self.iter_chunks(0, 1))  # Exhausting the generator closes the response.
        return chunks[0] if chunks else None

    def _download_range(self, start: int, end: int | None) -> Generator[DownloadChunk, None, None]:
        """Yield bytes `start` to `end` from one GET request, without retrying.

        If the server ignores Range, the bytes before `start` are dropped. Raises
        `TransientHttpError` if the response ends early.
        """
        byte_range = f"bytes={start}-{'' if end is None else end - 1}"
        with self._send_request("GET", {"Range": byte_range} if start or end else {}) as response:
            metadata = _parse_metadata(response)
            is_partial_content = response.status_code == httpx.codes.PARTIAL_CONTENT
            position = start if is_partial_content else 0
            for content in response.iter_raw():
                slice_start = max(start - position, 0)
                slice_end = None if end is None else end - position
                if requested_bytes := content[slice_start:slice_end]:
                    yield DownloadChunk(requested_bytes, metadata, is_partial_content)
                position += len(content)
                if end is not None and position >= end and not is_partial_content:
                    return
        expected_end = min(filter(None, (end, metadata.size)), default=0)
        if position < expected_end:
            raise TransientHttpError("the response ended early")

    @contextmanager
    def _send_request(self, method: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
        """Yield a streaming response, and translate httpx's errors into this module's."""
        if self.is_on_hub:
            from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

            headers = build_hf_headers() | headers
        try:
            with _get_client().stream(method, self.url, headers=headers) as response:
                _check_status(response)
                yield response
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise InvalidInputError("is not a valid URL.") from None
        except httpx.TooManyRedirects:
            raise InvalidInputError("cannot be downloaded: its redirects form a loop.") from None
        except httpx.TransportError as error:
            raise TransientHttpError(str(error).rstrip(".") or type(error).__name__) from None


def resolve_url(url: str) -> list[RemoteFile]:
    """Return the file at `url`, or the data files of an `hf://` directory or glob pattern."""
    name = redact_url(url)
    if not url.startswith("hf://"):
        return [RemoteFile(name, url)]

    from huggingface_hub import HfApi, hf_hub_url, parse_hf_uri

    try:
        uri = parse_hf_uri(name.rstrip("/"))
        repository: dict[str, Any] = {"repo_type": uri.type, "revision": uri.revision}
        paths = [uri.path_in_repo]
        if "*" in name or not DATA_FILE_PATTERN.search(name):
            directory = re.sub(r"/?[^/]*\*.*", "", uri.path_in_repo)
            pattern = uri.path_in_repo if "*" in name else "*"
            entries = HfApi().list_repo_tree(uri.id, directory, recursive=True, **repository)
            paths = [entry.path for entry in entries if fnmatchcase(entry.path, pattern)]
    except Exception as error:  # The client raises its own HTTP library's errors, too.
        cause = str(error).strip().partition("\n")[0]
        raise InvalidInputError(
            f"{name} cannot be listed on the Hugging Face Hub: {cause}"
        ) from None
    root = name.rstrip("/").removesuffix(uri.path_in_repo).rstrip("/")
    files = [
        RemoteFile(f"{root}/{path}", hf_hub_url(uri.id, path, **repository), is_on_hub=True)
        for path in sorted(filter(DATA_FILE_PATTERN.search, paths))
    ]
    if not files:
        raise InvalidInputError(f"{name} has no Parquet, JSON or CSV files. Check the path.")
    return files


def open_url(url: str) -> IO[bytes]:
    """Open the `http(s)://` `url` for reading.

    The message of an `InvalidInputError` has no subject: the caller prefixes the file's name.
    """
    return io.BufferedReader(RemoteFile(redact_url(url), url).open())


class _HttpStreamReader(io.RawIOBase):
    """A non-seekable binary file over the chunks of one download."""

    def __init__(self, chunks: Generator[DownloadChunk, None, None]) -> None:
        self._chunks = chunks
        self._unread_content = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        """Fill `buffer`, so that a caller who peeks at the first bytes gets all of them."""
        view = memoryview(buffer)
        size = self._unread_content.readinto(view)
        while size < len(view) and (chunk := next(self._chunks, None)):
            self._unread_content = io.BytesIO(chunk.content)
            size += self._unread_content.readinto(view[size:])
        return size

    def close(self) -> None:
        self._chunks.close()
        super().close()


class _HttpRangeReader(io.RawIOBase):
    """A seekable file that sends one range request per read, so unread columns are not fetched."""

    def __init__(self, file: RemoteFile, metadata: RemoteFileMetadata) -> None:
        self._file = file
        self._metadata = metadata
        self._size = metadata.size or 0
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        end = min(self._position + len(view), self._size)
        if end <= self._position:
            return 0
        chunks = self._file.iter_chunks(self._position, end, self._metadata)
        content = b"".join(chunk.content for chunk in chunks)
        view[: len(content)] = content
        self._position = end
        return len(content)


@cache
def _get_client() -> httpx.Client:
    # Byte offsets must refer to the file itself, not to a compressed transfer of it.
    headers = {"Accept-Encoding": "identity"}
    return httpx.Client(headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS)


def _check_status(response: httpx.Response) -> None:
    """Raise `TransientHttpError` for a retryable failure, or `InvalidInputError` for another."""
    status = response.status_code
    cause = f"the server answered {status} {httpx.codes.get_reason_phrase(status)}"
    if (
        status in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
        or response.is_server_error
    ):
        retry_after = response.headers.get("Retry-After", "")
        raise TransientHttpError(cause, int(retry_after) if retry_after.isdecimal() else 0)
    if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        raise InvalidInputError(
            f"cannot be downloaded: {cause}. Check the URL and its credentials."
        )
    if not response.is_success:
        raise InvalidInputError(f"cannot be downloaded: {cause}. Check the URL.")


def _parse_metadata(response: httpx.Response) -> RemoteFileMetadata:
    headers = response.headers
    # A partial response has the total size after the slash: `bytes 0-0/1234`.
    size = headers.get("Content-Range", headers.get("Content-Length", "")).rpartition("/")[2]
    version = headers.get("ETag") or headers.get("Last-Modified", "")
    return RemoteFileMetadata(int(size) if size.isdecimal() else None, version)


def _create_retrier(name: str) -> tenacity.Retrying:
    """Return a retry loop for the file `name`, with exponential backoff or Retry-After."""

    def get_delay(state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        requested_seconds = (
            error.retry_after_seconds if isinstance(error, TransientHttpError) else 0
        )
        backoff_seconds = FIRST_RETRY_SECONDS * 2.0 ** (state.attempt_number - 1)
        return min(max(requested_seconds, backoff_seconds), MAX_RETRY_SECONDS)

    def log_retry(state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        log.info(f"{name}: {error}. Retrying in {state.upcoming_sleep:g} s.")

    def raise_failure(state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        raise InvalidInputError(
            f"cannot be downloaded after {MAX_ATTEMPTS} attempts: {error}. "
            "Run the command again later; finished files are not read again."
        )

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientHttpError),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=get_delay,
        before_sleep=log_retry,
        retry_error_callback=raise_failure,
    )


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
