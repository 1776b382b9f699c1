"""`requests` sessions that send credentials only to the URL that the caller specifies."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from popit.system import tls


class _SslContextAdapter(HTTPAdapter):
    """A transport adapter that verifies certificates with the context from `tls.get_ssl_context`."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        """Return the host parameters of `request`, and pool options that contain only the shared SSL context."""
        host_parameters, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host_parameters, {"ssl_context": tls.get_ssl_context()}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Do nothing, because the SSL context always verifies certificates."""


class HttpSession(requests.Session):
    """A session that applies `timeout` (in seconds) and `retry` to every request.

    It follows no redirects, and never takes credentials from ~/.netrc implicitly.
    """

    def __init__(self, timeout: float, retry: Retry | int = 0) -> None:
        """Apply `timeout`, in seconds, and `retry`, a urllib3 policy or a maximum retry count, to every request."""
        super().__init__()
        self._timeout = timeout
        # Without an auth handler, requests sends the netrc `default` entry to any host.
        self.auth = lambda request: request
        for scheme in ("http://", "https://"):
            self.mount(scheme, _SslContextAdapter(max_retries=retry))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Return None, which disables redirects."""
        return

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send `request` with the session's timeout, bypassing any proxy unless `tls.may_use_proxy` allows it."""
        if not tls.may_use_proxy(request.url or ""):
            options["proxies"] = {}
        return super().send(request, **options | {"timeout": self._timeout})


class AnonymousSession(HttpSession):
    """A session for public downloads. It follows redirects, and adds no credentials to them."""

    get_redirect_target = requests.Session.get_redirect_target  # type: ignore[assignment]

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Remove the Authorization header from a redirected request. The base class would add one from ~/.netrc."""
        prepared_request.headers.pop("Authorization", None)
