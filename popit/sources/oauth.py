"""Microsoft's OAuth 2.0 device code and refresh token grants, through MSAL."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msal
import requests

from popit.errors import RETRY_REMEDY, PopitError, get_root_cause
from popit.settings import Mailbox, MailProtocol
from popit.system import tls
from popit.system.http import HttpSession

_SCOPES_BY_PROTOCOL = {
    MailProtocol.POP3: ["https://outlook.office.com/POP.AccessAsUser.All"],
    MailProtocol.IMAP: ["https://outlook.office.com/IMAP.AccessAsUser.All"],
}
_TRANSIENT_ERROR_CODES = ("temporarily_unavailable", "server_error", "throttled", "too_many_requests")


class Tokens(NamedTuple):
    """The result of a grant. `refresh_token` and `user` are empty if the server omits them."""

    access_token: str
    refresh_token: str
    user: str


def _build_unavailable_error(detail: object) -> PopitError:
    """Return the error for a transient failure of the OAuth server."""
    remedy = f"{RETRY_REMEDY}; if the error persists, check `mailbox.authority`"
    return PopitError("Microsoft's sign-in is not answering properly", remedy, detail)


def _build_grant_error(response: dict[str, Any], remedy: str) -> PopitError:
    """Return the error for the OAuth error `response`. `remedy` applies unless the error is transient."""
    description = str(response.get("error_description", "")).partition("Trace ID")[0]
    detail = f"{response.get('error')}: {description}"
    if response.get("error") in (None, *_TRANSIENT_ERROR_CODES):
        return _build_unavailable_error(detail)
    return PopitError("Microsoft refused the sign-in", remedy, detail)


def _parse_token_response(response: dict[str, Any], remedy: str) -> Tokens:
    """Return the tokens in `response`. Raise PopitError, with `remedy`, if it has no access token."""
    if "access_token" not in response:
        raise _build_grant_error(response, remedy)
    user = response.get("id_token_claims", {}).get("preferred_username", "")
    return Tokens(response["access_token"], response.get("refresh_token", ""), user)


@contextmanager
def _open_msal_application(mailbox: Mailbox, client_id: str) -> Iterator[Any]:
    """Yield an MSAL client for `client_id` at `mailbox.authority`, and convert its exceptions to PopitError."""
    logging.getLogger("msal").setLevel(logging.CRITICAL)  # MSAL would log the whole body of an invalid response.
    try:
        with HttpSession(mailbox.timeout) as session:
            yield msal.PublicClientApplication(
                client_id, authority=mailbox.authority, instance_discovery=False, http_client=session
            )
    except requests.exceptions.SSLError as error:
        cause = "The sign-in's certificate can't be verified"
        raise PopitError(cause, tls.CERTIFICATE_REMEDY, get_root_cause(error)) from error
    except requests.RequestException as error:
        raise _build_unavailable_error(get_root_cause(error)) from error
    except (KeyError, ValueError, RuntimeError, AssertionError) as error:  # MSAL raises KeyError for HTTP 503.
        raise _build_unavailable_error("it sent an error page") from error


def refresh_tokens(mailbox: Mailbox, client_id: str, refresh_token: str) -> Tokens:
    """Exchange `refresh_token`, issued to the app `client_id`, for new tokens for `mailbox`, or raise PopitError."""
    with _open_msal_application(mailbox, client_id) as application:
        response = application.acquire_token_by_refresh_token(refresh_token, _SCOPES_BY_PROTOCOL[mailbox.protocol])
    response["error_description"] = str(response.get("error_description", "")).replace(refresh_token, "***")
    return _parse_token_response(response, "Run `popit3 login`")


def run_device_flow(mailbox: Mailbox, client_id: str, show_message: Callable[[str], None]) -> Tokens:
    """Have the user sign in with a device code in a browser, wait until that is done, and return the tokens.

    `show_message` is called with a sentence that gives the URL and the code. Raise PopitError if the server refuses or
    is unavailable, or if the code expires.
    """
    with _open_msal_application(mailbox, client_id) as application:
        flow = application.initiate_device_flow(_SCOPES_BY_PROTOCOL[mailbox.protocol])
        if "user_code" not in flow:
            raise _build_grant_error(flow, "Check that the app allows personal accounts and public client flows")
        show_message(f"Open {flow.get('verification_uri')} and enter the code {flow['user_code']}")
        response = application.acquire_token_by_device_flow(flow)
    return _parse_token_response(response, "Run `popit3 login` again")
