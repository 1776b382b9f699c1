"""Parsing of the URLs in mail, and offline decoding of the redirects that wrap them."""

import re
import zlib
from base64 import urlsafe_b64decode
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

_MAX_SAFE_LINK_DEPTH = 5
_MAX_URL_LENGTH = 8000
_MAX_DECOMPRESSED_BYTES = 16 * 1024
_GZIP_WBITS = 16 + zlib.MAX_WBITS
_BASE64_GZIP_PREFIX = "H4sI"
# The Base64 encoding of data that starts with "http", '{"' or the gzip magic number.
_BASE64_PAYLOAD = re.compile(rf"(?:aHR0c|eyJ|{_BASE64_GZIP_PREFIX})[\w-]{{16,}}")


def split_url(url: str) -> SplitResult:
    """Return the components of `url`. They are all empty unless it is a valid HTTP or HTTPS URL."""
    try:
        components = urlsplit(url.strip())
    except ValueError:
        return urlsplit("")
    return components if components.scheme in ("http", "https") and components.hostname else urlsplit("")


def parse_query(url: str) -> dict[str, str]:
    """Return the query parameters of `url` by lower-case name, accepting the `&amp;` of a double-escaped URL.

    Blank values are omitted, and a repeated name keeps its last value. Anything but a valid HTTP(S) URL gives {}.
    """
    return {name.lower().removeprefix("amp;"): value for name, value in parse_qsl(split_url(url).query)}


def is_url_in_domain(url: str, domain: str) -> bool:
    """Return True if the host of `url` is `domain` or one of its subdomains."""
    return f".{split_url(url).hostname}".endswith(f".{domain}")


def unwrap_safe_link(url: str) -> str:
    """Return the destination of the Outlook Safe Link `url`, or any other `url` itself, without surrounding whitespace.

    Up to `_MAX_SAFE_LINK_DEPTH` nested Safe Links are unwrapped. One with no destination gives "".
    """
    for _ in range(_MAX_SAFE_LINK_DEPTH):
        if "safelinks" not in url.lower() or not is_url_in_domain(url, "safelinks.protection.outlook.com"):
            break
        url = parse_query(url).get("url", "")
    return url.strip()


def iter_destinations(url: str) -> Iterator[str]:
    """Yield `url` truncated and percent-decoded twice, then the text of each valid Base64 payload in it.

    Click trackers embed such payloads: a URL, JSON or gzip data. No request is made.
    """
    decoded_url = unquote(unquote(url[:_MAX_URL_LENGTH]))
    yield decoded_url
    for payload in _BASE64_PAYLOAD.findall(decoded_url):
        with suppress(ValueError, zlib.error):
            content = urlsafe_b64decode(payload + "==")
            if payload.startswith(_BASE64_GZIP_PREFIX):
                content = zlib.decompressobj(_GZIP_WBITS).decompress(content, _MAX_DECOMPRESSED_BYTES)
            yield unquote(content.decode(errors="replace").replace("\\/", "/").replace("\\u0026", "&"))
