"""The id that links a response to its lines in the log."""

import re
from collections.abc import Iterable
from random import Random

REQUEST_ID_HEADER = b"x-request-id"
REQUEST_ID_KEY = "subatlas.request_id"
"""The key of the request's id in the ASGI scope."""
SAFE_REQUEST_ID_PATTERN = re.compile(rb"[\w.:=+/-]{1,128}")
"""Covers UUIDs, trace ids and Base64. None of its characters needs escaping in a header or log."""

_get_random_bits = Random().getrandbits  # An id is no secret, and this needs no system call.


def select_request_id(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Return the X-Request-ID in the ASGI `headers` if it is safe, and otherwise a random id.

    >>> select_request_id([(b"x-request-id", b"checkout-17")])
    b'checkout-17'
    """
    for name, value in headers:
        if name == REQUEST_ID_HEADER and SAFE_REQUEST_ID_PATTERN.fullmatch(value):
            return value
    return b"%016x" % _get_random_bits(64)
