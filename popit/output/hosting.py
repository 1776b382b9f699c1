"""Verification that a browser can show a published page, given the response of the host that serves it."""

import re
from collections.abc import Iterator, Mapping
from email.message import Message
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import requests

from popit.errors import PopitError, get_root_cause
from popit.output import site
from popit.output.webdav import WebDavClient
from popit.settings import Settings
from popit.system.http import HttpSession

type _Policy = dict[str, list[str]]  # The values of each directive of one Content-Security-Policy, in lower case.

_MAX_REDIRECT_COUNT = 5
_MAX_BODY_BYTES = 1 << 18
_DENIED_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_PASSWORD_INPUT_PATTERN = re.compile(rb"""type\s*=\s*["']?password""", re.I)
_UTF8_LABELS = ("utf-8", "utf8")
# For the page's script, its storage and requests, its links to adverts, and its forms.
_REQUIRED_SANDBOX_FLAGS = ("allow-scripts", "allow-same-origin", "allow-popups", "allow-forms")
_UNSAFE_INLINE_OVERRIDES = ("'nonce-", "'sha256-", "'sha384-", "'sha512-", "'strict-dynamic'")
_HEADER_REMEDY = (
    "Change that header on the server, or set `publish.public_url` to a host that serves the files as pages"
)


class _PageResponse(NamedTuple):
    """The response to a request for `url`, with at most `_MAX_BODY_BYTES` of its body."""

    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes


def verify_page(settings: Settings, path: str, expected_content: bytes) -> bool:
    """Request `path` from the pages' public URL, and return True, or False if a login prevents the verification.

    Raise PopitError if the host is unreachable, the status is not 200, the first `_MAX_BODY_BYTES` of the body lack
    `expected_content`, or a header would break the page in a browser. A login that blocks the upload URL
    itself also raises.
    """
    url = site.get_public_url(settings, path)
    assert url
    response = _fetch_page(settings, url)
    if response.status != HTTPStatus.OK or expected_content not in response.body:
        needs_login = response.status in _DENIED_STATUSES or _PASSWORD_INPUT_PATTERN.search(response.body)
        if needs_login and url != site.get_upload_url(settings, path):
            return False
        cause = "The pages' address doesn't serve the published file, or alters it"
        remedy = "Set `publish.public_url` to the address at which the published directory is served unchanged"
        raise PopitError(cause, remedy, f"HTTP {response.status} from {response.url}")
    for header_name, effect in iter_header_faults(response.headers, response.url, saves_marks=settings.publish.seal):
        detail = f"{header_name}: {response.headers.get(header_name, 'none')}"
        raise PopitError(f"A browser can't show the pages: the host's {header_name} {effect}", _HEADER_REMEDY, detail)
    return True


def _fetch_page(settings: Settings, url: str) -> _PageResponse:
    """Return the last response to `url`, after at most `_MAX_REDIRECT_COUNT` redirects, whatever its status.

    The WebDAV login is sent only if its own server asks for one. A network error raises PopitError.
    """
    try:
        with HttpSession(settings.publish.timeout) as anonymous_session:
            for _ in range(_MAX_REDIRECT_COUNT + 1):
                response = _read_response(url, anonymous_session.get(url, stream=True))
                if response.status in _DENIED_STATUSES and urlsplit(url)[:2] == urlsplit(settings.publish.url)[:2]:
                    with WebDavClient(settings.publish) as client:
                        response = _read_response(url, client.open_url(url))
                if not (HTTPStatus.MULTIPLE_CHOICES <= response.status < HTTPStatus.BAD_REQUEST):
                    break
                url = urljoin(url, response.headers.get("Location", ""))
    except requests.RequestException as error:
        cause = "The pages' address can't be reached"
        raise PopitError(cause, "Check `publish.public_url`", get_root_cause(error)) from error
    return response


def _read_response(url: str, response: requests.Response) -> _PageResponse:
    """Return `url` with the status, headers and body of the streamed `response`, and close `response`.

    Only the first `_MAX_BODY_BYTES` of the body are read.
    """
    body = b""
    with response:
        for chunk in response.iter_content(_MAX_BODY_BYTES):
            body += chunk
            if len(body) >= _MAX_BODY_BYTES:
                break
    return _PageResponse(url, response.status_code, response.headers, body[:_MAX_BODY_BYTES])


def iter_header_faults(headers: Mapping[str, str], url: str, *, saves_marks: bool) -> Iterator[tuple[str, str]]:
    """Yield the name and the effect of each of `headers` that breaks the page at `url`.

    A page that `saves_marks` must also be able to send requests to its own origin.
    """
    disposition = headers.get("Content-Disposition", "").partition(";")[0].strip().lower()
    if disposition not in ("", "inline") and "=" not in disposition:  # Any unknown type means "attachment".
        yield "Content-Disposition", "makes it download them"
    if content_type := headers.get("Content-Type"):
        message = Message()
        message["Content-Type"] = content_type.rpartition(",")[2].strip()  # The last of several headers applies.
        if message.get_content_type() != "text/html":
            yield "Content-Type", "is not text/html"
        elif message.get_content_charset("utf-8") not in _UTF8_LABELS:  # The scripts would fail their hashes.
            yield "Content-Type", "names a charset other than UTF-8"
    elif "nosniff" in headers.get("X-Content-Type-Options", "").lower():
        yield "Content-Type", "is missing"
    for policy_text in headers.get("Content-Security-Policy", "").lower().split(","):
        for effect in _iter_policy_faults(_parse_policy(policy_text), url, saves_marks=saves_marks):
            yield "Content-Security-Policy", effect


def _parse_policy(text: str) -> _Policy:
    """Return the values of each directive in the Content-Security-Policy `text`, by the directive's name.

    Of two directives with the same name, the first applies.
    """
    policy: _Policy = {}
    for name, *values in filter(None, map(str.split, text.split(";"))):
        policy.setdefault(name, values)
    return policy


def _get_sources(policy: _Policy, *directive_names: str) -> list[str] | None:
    """Return the sources of the first of `directive_names` in `policy`, or else of default-src. None allows all."""
    return next((policy[name] for name in (*directive_names, "default-src") if name in policy), None)


def _iter_policy_faults(policy: _Policy, url: str, *, saves_marks: bool) -> Iterator[str]:
    """Yield a phrase, such as "blocks their inline scripts", for each way in which `policy` breaks the page at `url`.

    A page that `saves_marks` must also be able to send requests to its own origin.
    """
    if "sandbox" in policy and (flags := [flag for flag in _REQUIRED_SANDBOX_FLAGS if flag not in policy["sandbox"]]):
        yield f"puts them in a sandbox without {', '.join(flags)}"
    for kind in ("script", "style"):
        sources = _get_sources(policy, f"{kind}-src-elem", f"{kind}-src")
        if sources is not None and not _allows_inline(sources):
            yield f"blocks their inline {kind}s"
    if "'script'" in policy.get("require-trusted-types-for", ()):
        yield "requires Trusted Types"
    sources = _get_sources(policy, "connect-src")
    if saves_marks and sources is not None and not _allows_origin(sources, url):
        yield "blocks the requests that save marks"


def _allows_inline(sources: list[str]) -> bool:
    """Return True if `sources` allow every inline script or style."""
    return "'unsafe-inline'" in sources and not any(source.startswith(_UNSAFE_INLINE_OVERRIDES) for source in sources)


def _allows_origin(sources: list[str], url: str) -> bool:
    """Return True if `sources` allow requests to the origin of `url`. The ports and paths of sources are ignored."""
    parts = urlsplit(url)
    host_patterns = (re.split("[:/]", source.rpartition("://")[2])[0] for source in sources)
    is_host_listed = any(fnmatchcase(parts.hostname or "", pattern) for pattern in host_patterns)
    return is_host_listed or not {"'self'", "http:", f"{parts.scheme}:"}.isdisjoint(sources)
