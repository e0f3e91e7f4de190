"""gzip compression of large response bodies."""

import asyncio
import gzip
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Scope, Send

MIN_COMPRESSED_BYTES = 4096
"""A smaller body takes only a few packets, so compression would only add latency."""
MAX_INLINE_BYTES = 16 * 1024
"""Up to this size, compression costs about as much as a switch to another thread."""
CODING_PATTERN = re.compile(r"\s*(gzip|\*)\s*(?:;\s*q=([01](?:\.\d*)?)\s*)?")

_compress_bytes = partial(gzip.compress, compresslevel=3, mtime=0)
_EXECUTOR = ThreadPoolExecutor(2)  # zlib releases the GIL.


def accepts_gzip(accept_encoding: str) -> bool:
    """Return whether the Accept-Encoding header `accept_encoding` allows gzip.

    >>> accepts_gzip("br, gzip;q=0.5"), accepts_gzip("gzip;q=0, *"), accepts_gzip("")
    (True, False, False)
    """
    matches = filter(None, map(CODING_PATTERN.fullmatch, accept_encoding.lower().split(",")))
    weights = {match[1]: float(match[2] or 1) for match in matches}
    return weights.get("gzip", weights.get("*", 0)) > 0


def negotiate_compression(scope: Scope, start_message: Message, send: Send) -> Send:
    """Return the function that sends the response which begins with `start_message`.

    It is `send` itself unless the body is large and the request in `scope` accepts gzip.
    """
    for name, value in start_message["headers"]:
        if name == b"content-length" and int(value) >= MIN_COMPRESSED_BYTES:
            break
    else:
        return send
    headers = MutableHeaders(raw=start_message["headers"])
    if "Accept-Encoding" not in headers.get("vary", ""):
        headers.add_vary_header("Accept-Encoding")
    if not accepts_gzip(Headers(scope=scope).get("accept-encoding", "")):
        return send
    chunks: list[bytes] = []

    async def send_compressed(message: Message) -> None:
        if message is start_message:
            return  # Sent below, once the compressed length is known.
        chunks.append(message.get("body", b""))
        if message.get("more_body"):
            return
        body = await _compress_body(b"".join(chunks))
        headers["content-encoding"] = "gzip"
        headers["content-length"] = str(len(body))
        # A static file's strong ETag and its byte ranges refer to the uncompressed bytes.
        del headers["accept-ranges"]
        if etag := headers.get("etag"):
            headers["etag"] = "W/" + etag.removeprefix("W/")
        await send(start_message)
        await send({"type": "http.response.body", "body": body})

    return send_compressed


async def _compress_body(body: bytes) -> bytes:
    if len(body) <= MAX_INLINE_BYTES:
        return _compress_bytes(body)
    return await asyncio.wrap_future(_EXECUTOR.submit(_compress_bytes, body))
