"""The ntfy client, which sends one push notification as an HTTP POST."""

import logging
from email.charset import BASE64, Charset
from email.header import Header
from http import HTTPStatus
from urllib.parse import urlsplit

import requests
from requests.auth import AuthBase, HTTPBasicAuth

from popit.errors import PopitError, get_root_cause
from popit.settings import Settings
from popit.system import credentials, tls
from popit.system.http import HttpSession
from popit.text.cleaning import clean_line

logger = logging.getLogger(__name__)

_MAX_TITLE_LENGTH = 150
_MAX_MESSAGE_BYTES = 4000  # ntfy converts a longer message to an attachment.
_ACCESS_TOKEN_PREFIX = "tk_"
_CHECK_URL_REMEDY = "Check `notify.url`; the next run tries again"
_LOGIN_REQUIRED_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_SUCCESS_STATUSES = range(200, 300)


class NtfyLoginRequiredError(PopitError):
    """The topic requires credentials, and those in ~/.netrc are missing or were rejected."""


class _BearerAuth(AuthBase):
    """Bearer token authentication, which `requests` doesn't provide."""

    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def send_push(settings: Settings, title: str, message: str, link: str | None = None) -> None:
    """Post a notification to `notify.url`, or raise PopitError. Tapping the notification opens `link`.

    `title` is truncated to 150 characters, and `message` to 4,000 bytes. Credentials come from ~/.netrc, and HTTP 401
    or 403 raises NtfyLoginRequiredError.
    """
    headers = {"Title": _encode_title(title), "Content-Type": "text/plain; charset=utf-8"}
    if link:
        headers["Click"] = requests.utils.requote_uri(link)
    body = message.encode()[:_MAX_MESSAGE_BYTES].decode(errors="ignore").encode()
    # The credentials for a shared host may be another service's, so they are sent only if the topic requires them.
    is_host_shared = urlsplit(settings.notify.url).hostname in (
        urlsplit(settings.publish.url).hostname,
        settings.mailbox.host,
    )
    auth = _load_auth(settings.notify.url)
    status = _post_message(settings, body, headers, None if is_host_shared else auth)
    if status in _LOGIN_REQUIRED_STATUSES and is_host_shared and auth:
        logger.debug("An anonymous push got HTTP %d, so it is retried with the credentials in ~/.netrc", status)
        status = _post_message(settings, body, headers, auth)
    if status in _LOGIN_REQUIRED_STATUSES:
        remedy = "Put the topic's login or token in ~/.netrc, under its host, and use https in `notify.url`"
        raise NtfyLoginRequiredError("A push was refused", remedy, f"HTTP {status}")
    if status not in _SUCCESS_STATUSES:
        raise PopitError("A push was refused", _CHECK_URL_REMEDY, f"HTTP {status}")


def _encode_title(title: str) -> str:
    """Return `title` as one truncated header line, RFC 2047 encoded if it is not ASCII or contains "=?"."""
    title = clean_line(title)[:_MAX_TITLE_LENGTH]
    if title.isascii() and "=?" not in title:
        return title
    charset = Charset("utf-8")
    charset.header_encoding = BASE64
    return Header(title, charset).encode(maxlinelen=0)  # 0 disables line folding, which HTTP forbids.


def _load_auth(topic_url: str) -> AuthBase | None:
    """Return the authentication for the host of `topic_url` from ~/.netrc, or None if that has no password for it.

    Also return None if `topic_url` is neither HTTPS nor loopback. The password is a bearer token if the entry has no
    login, or if it starts with ntfy's token prefix. Otherwise the authentication is HTTP Basic.
    """
    entry = credentials.find_web_entry(urlsplit(topic_url).hostname or "")
    if not (entry and entry.password and tls.is_secure_url(topic_url)):
        return None
    if not entry.user or entry.password.startswith(_ACCESS_TOKEN_PREFIX):
        return _BearerAuth(entry.password)
    # `requests` would encode strings as Latin-1.
    return HTTPBasicAuth(entry.user.encode(errors="surrogateescape"), entry.password.encode(errors="surrogateescape"))


def _post_message(settings: Settings, body: bytes, headers: dict[str, str], auth: AuthBase | None) -> int:
    """Post `body` to `notify.url` and return the HTTP status. Raise PopitError if there is no response."""
    try:
        with HttpSession(settings.publish.timeout) as session:
            return session.post(settings.notify.url, data=body, headers=headers, auth=auth).status_code
    except requests.RequestException as error:
        raise PopitError("A push can't be sent", _CHECK_URL_REMEDY, get_root_cause(error)) from error
