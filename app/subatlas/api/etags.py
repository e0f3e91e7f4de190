"""ETags of the responses about subreddits, and the answer to If-None-Match."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

from fastapi import Response
from starlette.datastructures import Headers
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from subatlas.query.atlas import Atlas
from subatlas.settings import VISIBILITY_SETTINGS

MAX_CACHED_ETAG_COUNT = 4096
# `no-cache` lets a cache store the response, but not reuse it without revalidation.
CACHE_HEADERS = ((b"cache-control", b"no-cache"), (b"vary", b"Accept-Encoding"))


class ETagCache:
    """Computes the ETags of one atlas, and remembers them, so that a 304 needs no query.

    An ETag is a hash of the body, which names the snapshot, so workers and replicas agree on it.
    The version, the visibility settings and the tombstone count seed the hash. It is weak, because
    it is the same with and without compression.
    """

    def __init__(self, atlas: Atlas) -> None:
        visibility_values = [getattr(atlas.settings, name) for name in VISIBILITY_SETTINGS]
        self._configuration = repr((version("subatlas"), visibility_values)).encode()
        self._etag_by_key: dict[tuple[str, int], str] = {}

    async def answer_request(
        self,
        scope: Mapping[str, Any],
        tombstone_count: int,
        run_query: Callable[[], Awaitable[Response]],
    ) -> Response:
        """Return the response of `run_query` with an ETag, or 304 if the client has that ETag."""
        if_none_match = ",".join(Headers(raw=scope["headers"]).getlist("if-none-match"))
        url = b"%a?%b" % (scope["path"], scope["query_string"])
        key = (xxh3_128_hexdigest(url), tombstone_count)
        etag = self._etag_by_key.get(key)
        if etag and matches_etag(if_none_match, etag):
            response = Response(status_code=304)
        else:
            response = await run_query()
            seed = xxh3_64_intdigest(self._configuration, tombstone_count)
            etag = f'W/"{xxh3_128_hexdigest(response.body, seed)}"'
            if len(self._etag_by_key) >= MAX_CACHED_ETAG_COUNT:
                self._etag_by_key.clear()
            self._etag_by_key[key] = etag
            if matches_etag(if_none_match, etag):
                response = Response(status_code=304)
        response.raw_headers += ((b"etag", etag.encode()), *CACHE_HEADERS)
        return response


_CACHE_BY_ATLAS: WeakKeyDictionary[Atlas, ETagCache] = WeakKeyDictionary()


def get_etag_cache(atlas: Atlas) -> ETagCache:
    """Return the cache of `atlas`, which is created on first use and freed with `atlas`."""
    if atlas not in _CACHE_BY_ATLAS:
        _CACHE_BY_ATLAS[atlas] = ETagCache(atlas)
    return _CACHE_BY_ATLAS[atlas]


def matches_etag(if_none_match: str, etag: str) -> bool:
    """Return whether the header `if_none_match` lists `etag`, by RFC 9110's weak comparison.

    >>> matches_etag('"a", "b"', 'W/"b"'), matches_etag('W/"a"', 'W/"b"'), matches_etag("*", '"b"')
    (True, False, True)
    """
    return etag.removeprefix("W/") in if_none_match or if_none_match == "*"
