"""A minimal WebDAV client for the files under `publish.url`."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Self
from urllib.parse import urljoin, urlsplit

import requests
from requests.auth import HTTPBasicAuth, HTTPDigestAuth
from urllib3 import Retry

from popit.errors import PopitError, SettingsError, get_root_cause
from popit.settings import Publish
from popit.system import credentials, tls
from popit.system.http import HttpSession

# The delays are 0, 1 and 2 seconds. A read timeout is retried only once, because each takes `publish.timeout`.
_RETRY_POLICY = Retry(
    total=3,
    read=1,
    other=0,
    backoff_factor=0.5,
    allowed_methods=None,
    status_forcelist=(408, 423, 429, 500, 502, 503, 504),
    raise_on_status=False,
    respect_retry_after_header=False,
)
_STORED_STATUSES = (HTTPStatus.CREATED, HTTPStatus.NO_CONTENT)
_NOT_FOUND_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_MISSING_PARENT_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
_REDIRECT_STATUSES = range(300, 400)
_MEDIA_TYPE_BY_EXTENSION = {"html": "text/html", "ics": "text/calendar", "txt": "text/plain"}
_CAUSE_AND_REMEDY_BY_STATUS = {
    401: ("The WebDAV server refused the login", "Check its entry in ~/.netrc"),
    403: ("The WebDAV server forbids the upload", "Check `publish.url`, and that its user has write permission"),
    405: ("The server at `publish.url` doesn't accept uploads", "Enable WebDAV on it, or correct the setting"),
    413: ("The page is too large for the WebDAV server", "Raise its limit (in nginx, client_max_body_size)"),
    507: ("The WebDAV server is full", "Free some disk space on it"),
}


@contextmanager
def _convert_connection_errors() -> Iterator[None]:
    """Raise PopitError, with a cause and a remedy, for a failure of `requests` in the block."""
    try:
        yield
    except requests.RequestException as error:
        root_cause = get_root_cause(error)
        if "CERTIFICATE_VERIFY_FAILED" in root_cause:
            cause = "The WebDAV server's certificate can't be verified"
            raise PopitError(cause, tls.CERTIFICATE_REMEDY, root_cause) from error
        remedy = "Check the network and `publish.url`; the next run tries again"
        raise PopitError("The WebDAV server isn't responding", remedy, root_cause) from error


class WebDavClient:
    """A session with the server, for use as a context manager. Each `path` is relative to `publish.url`.

    Every request raises PopitError if the server can't be reached.
    """

    def __init__(self, publish_settings: Publish) -> None:
        """Load any credentials for the host from ~/.netrc. Raise SettingsError if they would be sent unencrypted."""
        self._base_url = publish_settings.url.rstrip("/") + "/"
        self._session = HttpSession(publish_settings.timeout, _RETRY_POLICY)
        self._created_directory_urls: set[str] = set()
        self._netrc_entry = credentials.find_web_entry(urlsplit(self._base_url).hostname or "")
        if self._netrc_entry:
            if not tls.is_secure_url(self._base_url):
                raise SettingsError("The WebDAV password would be sent unencrypted", "Use https in `publish.url`")
            # `requests` would encode strings as Latin-1.
            user = self._netrc_entry.user.encode(errors="surrogateescape")
            password = self._netrc_entry.password.encode(errors="surrogateescape")
            self._session.auth = HTTPBasicAuth(user, password)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def put(self, path: str, content: bytes) -> None:
        """Upload `content` to `path`, creating its directory. Raise PopitError unless the server has stored it.

        `path` must end in .html, .ics or .txt, which determines the Content-Type.
        """
        url = self._base_url + path
        if (directory_url := urljoin(url, ".")) not in self._created_directory_urls:
            self._create_directory(directory_url)
            self._created_directory_urls.add(directory_url)
        status = self._send_request("PUT", url, content).status_code
        if status in _STORED_STATUSES:
            return
        # A login page, or a server that ignores PUT, may also respond with 200, so read the file back.
        if status in (HTTPStatus.OK, HTTPStatus.ACCEPTED) and self._send_request("GET", url).content == content:
            return
        raise self._build_status_error(status, "The WebDAV server didn't store the page")

    def get(self, path: str, max_bytes: int) -> bytes | None:
        """Return at most the first `max_bytes` of the file at `path`, or None if it doesn't exist.

        Raise PopitError for any other error status, or a redirect.
        """
        with self._send_request("GET", self._base_url + path, stream=True) as response:
            if response.status_code in (HTTPStatus.CREATED, HTTPStatus.NO_CONTENT, *_NOT_FOUND_STATUSES):
                return None
            if response.status_code != HTTPStatus.OK:
                raise self._build_status_error(response.status_code, "The WebDAV server didn't return a file")
            content = b""
            with _convert_connection_errors():
                for chunk in response.iter_content(max_bytes):
                    content += chunk
                    if len(content) >= max_bytes:
                        break
            return content[:max_bytes]

    def open_url(self, url: str) -> requests.Response:
        """Return the streamed response, whatever its status, to a GET of `url` with the login.

        `url` is absolute, and is asserted to have the server's origin. The caller must close the response.
        """
        assert urlsplit(url)[:2] == urlsplit(self._base_url)[:2]
        return self._send_request("GET", url, stream=True)

    def exists(self, path: str) -> bool:
        """Return False if the server reports that `path` doesn't exist, and True for any other response."""
        return self._send_request("HEAD", self._base_url + path).status_code not in _NOT_FOUND_STATUSES

    def delete(self, path: str) -> bool:
        """Delete the file at `path`. Return True if it was deleted or didn't exist, and False for any other status."""
        status = self._send_request("DELETE", self._base_url + path).status_code
        return status in (HTTPStatus.OK, HTTPStatus.NO_CONTENT, *_NOT_FOUND_STATUSES)

    def delete_or_overwrite(self, path: str, blank_content: bytes) -> None:
        """Delete any file at `path`. If the server refuses DELETE, `put` `blank_content` there instead."""
        if not self.delete(path) and self.exists(path):
            self.put(path, blank_content)

    def _send_request(
        self, method: str, url: str, content: bytes | None = None, *, stream: bool = False
    ) -> requests.Response:
        """Send a `method` request to `url` with the body `content`, and return the response, whatever its status.

        With `content`, `url` must end in .html, .ics or .txt. With `stream`, the body is left unread, and the caller
        must close the response. Transient failures are retried, redirects are not followed, and the session switches to
        Digest authentication if the server asks for it. Raise PopitError if the server can't be reached.
        """
        headers = {}
        if content:
            headers["Content-Type"] = f"{_MEDIA_TYPE_BY_EXTENSION[url.rpartition('.')[2]]}; charset=utf-8"
        with _convert_connection_errors():
            response = self._session.request(method, url, data=content, headers=headers, stream=stream)
        is_digest_challenge = "digest " in response.headers.get("WWW-Authenticate", "").lower()
        if is_digest_challenge and self._netrc_entry and isinstance(self._session.auth, HTTPBasicAuth):
            self._session.auth = HTTPDigestAuth(self._netrc_entry.user, self._netrc_entry.password)
            return self._send_request(method, url, content, stream=stream)
        return response

    def _create_directory(self, url: str) -> None:
        """Create the directory at `url` and any missing parents, ignoring error statuses.

        MKCOL precedes PUT because servers differ in how PUT reports a missing directory, but not in how MKCOL does.
        """
        status = self._send_request("MKCOL", url).status_code
        parent_url = urljoin(url, "..")
        if status in _MISSING_PARENT_STATUSES and urlsplit(parent_url).path != "/":
            self._create_directory(parent_url)
            self._send_request("MKCOL", url)

    def _build_status_error(self, status: int, default_cause: str) -> PopitError:
        """Return the error for the HTTP `status`, with `default_cause` if the status has no specific message."""
        if status == HTTPStatus.UNAUTHORIZED and not self._netrc_entry:
            cause, remedy = "The WebDAV server requires a login", "Add an entry for its host to ~/.netrc"
        elif status in _REDIRECT_STATUSES:
            cause, remedy = "The WebDAV server redirects the upload", "Set `publish.url` to the final URL"
        else:
            default_remedy = "Check `publish.url` and the server's log"
            cause, remedy = _CAUSE_AND_REMEDY_BY_STATUS.get(status, (default_cause, default_remedy))
        return PopitError(cause, remedy, f"HTTP {status}")
