"""URL detection and redaction, without importing an HTTP client."""

import re

URL_SCHEME_PATTERN = re.compile(r"(?i)[a-z][a-z0-9+.-]*://")


def is_url(text: str) -> bool:
    """Return True if `text` starts with a URL scheme such as `https://`."""
    return bool(URL_SCHEME_PATTERN.match(text))


def redact_url(url: str) -> str:
    """Return `url` without its user information, query and fragment, which may be credentials.

    >>> redact_url("https://ada:p@ss@example.org/a@b/RC.zst?signature=x")
    'https://example.org/a@b/RC.zst'
    """
    # A password may hold an unescaped `/`, `?` or `#`; a colon followed by no port marks one.
    user_info_pattern = r"://(?:[^/?#]*@|[^/?#:\[]*:(?!\d+(?:[/?#]|$)).*@)"
    without_user_info = re.sub(user_info_pattern, "://", url, count=1)
    return re.split("[?#]", without_user_info, maxsplit=1)[0]
