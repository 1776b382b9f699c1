"""The mail account: its settings, its credentials from ~/.netrc, and an authenticated session with its server."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

from popit.errors import PopitError, SettingsError
from popit.settings import Mailbox, MailProtocol, Settings, validate_mailbox
from popit.sources import pop3
from popit.sources.client import LoginRefusedError, MailboxClient
from popit.sources.providers import find_provider_by_host
from popit.store import ownership
from popit.store.ownership import MailboxIdentity
from popit.system import credentials


class AccountOverrides(NamedTuple):
    """The command-line flags that override the settings and the netrc entry."""

    host: str | None = None
    port: int | None = None
    authority: str | None = None
    machine: str | None = None
    user: str | None = None
    client_id: str | None = None


class Account(NamedTuple):
    """The mailbox's settings, and the values that select or override its netrc entry."""

    mailbox: Mailbox
    configured_identity: MailboxIdentity  # From the settings alone, without the overrides.
    machine: str = ""
    user: str = ""
    client_id: str = ""

    @classmethod
    def from_settings(cls, settings: Settings, overrides: AccountOverrides) -> Self:
        """Return the account that `settings` describe, with `overrides` applied to a copy of `settings.mailbox`.

        If `overrides` has no host and the settings have the default one, `overrides.machine` also becomes the host.
        Raise SettingsError if the resulting mailbox is invalid.
        """
        mailbox, configured_identity = copy(settings.mailbox), MailboxIdentity.from_settings(settings)
        if overrides.machine and mailbox.host == Mailbox().host:
            mailbox.host = overrides.machine  # That entry's password must not be sent to the default host.
        mailbox.host = overrides.host or mailbox.host
        mailbox.port = overrides.port or mailbox.port
        mailbox.authority = overrides.authority or mailbox.authority
        validate_mailbox(mailbox)
        return cls(
            mailbox,
            configured_identity,
            machine=overrides.machine or "",
            user=overrides.user or mailbox.user,
            client_id=overrides.client_id or "",
        )

    @property
    def netrc_machine(self) -> str:
        """The `machine` name of the account's entry in ~/.netrc."""
        return self.machine or self.mailbox.host

    @property
    def identity(self) -> MailboxIdentity:
        """The identity that is compared with the stores' owner. Without `user`, it has the netrc entry's login."""
        user = self.user
        with suppress(OSError, SettingsError):  # `obtain_credentials` reports an unreadable or invalid ~/.netrc.
            if not user and (entry := self.find_netrc_entry()):
                user = entry.user
        return self.configured_identity._replace(login_address=ownership.normalize_address(user, self.mailbox.host))

    def find_netrc_entry(self) -> credentials.NetrcEntry | None:
        """Return the ~/.netrc entry for `netrc_machine`, preferring one for `user`, or None if the machine has none."""
        return credentials.find_mailbox_entry(self.netrc_machine, self.user)


class Credentials(NamedTuple):
    """A user name, with a password or an OAuth access token."""

    user: str
    secret: str
    is_bearer_token: bool


def obtain_credentials(account: Account, on_save_error: Callable[[PopitError], None] | None) -> Credentials:
    """Return the password of `account` from ~/.netrc or, if it has a client id, an access token from the OAuth server.

    The new refresh token is saved in ~/.netrc, and `on_save_error` is called if that fails. If `on_save_error` is None,
    nothing is written, which is safe because the old refresh token stays valid. Raise SettingsError if there is no user
    or password, or for POP3 with Gmail, and PopitError if the token exchange fails.
    """
    pop3.reject_gmail(account.mailbox)
    entry = account.find_netrc_entry()
    if not entry or not entry.password or not (account.user or entry.user):
        remedy = "Run `popit3 login`, or add its login and password to ~/.netrc"
        raise SettingsError("The mailbox has no login", remedy, f"machine {account.netrc_machine}")
    user, client_id = account.user or entry.user, account.client_id or entry.client_id
    if not client_id:
        return Credentials(user, entry.password, is_bearer_token=False)
    from popit.sources import oauth  # Defers msal and requests.

    tokens = oauth.refresh_tokens(account.mailbox, client_id, entry.password)
    if on_save_error and tokens.refresh_token not in ("", entry.password):
        try:
            credentials.save_entry(entry, replace(entry, password=tokens.refresh_token))
        except OSError as error:
            remedy = "Free disk space and make the directory of ~/.netrc writable, or the token expires within 90 days"
            on_save_error(PopitError("The new refresh token can't be saved", remedy, error))
    return Credentials(user, tokens.access_token, is_bearer_token=True)


def _connect(mailbox: Mailbox) -> AbstractContextManager[MailboxClient]:
    """Return a context manager that yields an unauthenticated client for the protocol of `mailbox`."""
    if mailbox.protocol == MailProtocol.POP3:
        return pop3.connect(mailbox)
    from popit.sources import imap  # Defers imapclient.

    return imap.connect(mailbox)


@contextmanager
def open_session(account: Account, login: Credentials) -> Iterator[MailboxClient]:
    """Yield a client that is connected to the server of `account` and authenticated with `login`.

    Providers display an app password in four groups, whose spaces are not part of it, so they are removed. A passphrase
    can have the same form, so if an unknown provider refuses the login, it is retried with the spaces.
    """
    with ExitStack() as connections:
        client = connections.enter_context(_connect(account.mailbox))
        is_app_password = credentials.APP_PASSWORD_PATTERN.fullmatch(login.secret)
        secret = "".join(login.secret.split()) if is_app_password else login.secret
        try:
            client.log_in(login.user, secret, is_bearer_token=login.is_bearer_token)
        except LoginRefusedError:
            if secret == login.secret or find_provider_by_host(account.mailbox.host):
                raise
            client = connections.enter_context(_connect(account.mailbox))
            client.log_in(login.user, login.secret, is_bearer_token=False)
        yield client
