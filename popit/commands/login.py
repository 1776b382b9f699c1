"""`popit3 login`: obtain a Microsoft refresh token or verify a password, and save it in ~/.netrc."""

import sys
from functools import partial
from getpass import getpass

from popit.commands import settings_editor
from popit.context import hold_run_lock
from popit.errors import PopitError, SettingsError
from popit.settings import Settings
from popit.sources.account import Account, Credentials, open_session
from popit.sources.providers import OUTLOOK, find_provider_by_host
from popit.store import ownership
from popit.system import cli, credentials
from popit.system.credentials import NetrcEntry


def _prompt_required(label: str, flags: str) -> str:
    """Prompt for `label`, and return the answer.

    If stdin is not a terminal or the answer is empty, raise SettingsError, which advises giving the value with the
    command-line options `flags`.
    """
    if sys.stdin.isatty() and (answer := cli.prompt_text(label)):
        return answer
    raise SettingsError(f"{label} is needed", f"Give {flags}; see docs/mailboxes.md")


def _sign_in_with_oauth(account: Account, entry: NetrcEntry | None) -> str:
    """Run the device code flow, save the refresh token in ~/.netrc, and return the user name.

    `entry` is the existing netrc entry. The client id and the user name are prompted for if they are unknown. Raise
    PopitError if the flow fails, no refresh token is issued, or a user other than `account.user` signs in.
    """
    from popit.sources import oauth  # Defers msal and requests.

    client_id = account.client_id or (entry and entry.client_id)
    if not client_id:
        if sys.stdin.isatty():
            print(f"{OUTLOOK.login_advice}.")
        client_id = _prompt_required("The app's client id", "--client-id")
    tokens = oauth.run_device_flow(account.mailbox, client_id, partial(print, flush=True))
    if not tokens.refresh_token:
        raise PopitError("Microsoft gave no refresh token", "Allow offline_access in the app's registration")
    if account.user and tokens.user and account.user.lower() != tokens.user.lower():
        cause = "Another account signed in, so nothing is saved"
        remedy = "Sign in as the mailbox's own account, or correct --user or `mailbox.user`"
        raise SettingsError(cause, remedy, f"{tokens.user}, not {account.user}")
    user = account.user or tokens.user or (entry and entry.user) or _prompt_required("The mailbox's address", "--user")
    # An entry with another user's password for this host may belong to another program, or to the WebDAV server.
    replaced_entry = entry if entry and (entry.client_id or entry.user.lower() == user.lower()) else None
    new_entry = NetrcEntry(account.netrc_machine, user, f"MSAL:{client_id}", tokens.refresh_token)
    credentials.save_entry(replaced_entry, new_entry)
    return user


def _read_password(account: Account, user: str) -> str:
    """Prompt for the password of `user` or, if stdin is not a terminal, read the first line of stdin.

    The result is stripped, and may be empty. Before a prompt, print the login advice of a known provider of `account`.
    """
    if not sys.stdin.isatty():
        return sys.stdin.readline().strip()
    if provider := find_provider_by_host(account.mailbox.host):
        print(f"{provider.login_advice}.")
    return getpass("The app password: " if provider else f"The password of {user}: ").strip()


def _sign_in_with_password(account: Account, entry: NetrcEntry | None) -> str:
    """Read a password, save it in ~/.netrc if the server accepts it, and return the user name, or raise PopitError.

    The user name is that of `account`, or else of the existing netrc `entry`, or else is prompted for.
    """
    user = account.user or (entry and entry.user)
    if not user:
        user = _prompt_required("The mailbox's address", "--user, and --client-id for Outlook")
    password = _read_password(account, user)
    if not password:
        raise SettingsError("The password is needed", "Type it, or for Outlook give --client-id")
    with open_session(account, Credentials(user, password, is_bearer_token=False)) as client:
        client.quit()
    credentials.save_password(account.netrc_machine, user, password)
    return user


def sign_in(account: Account) -> str:
    """Sign in to `account` by OAuth or with a password, save the secret in ~/.netrc, and return the user name.

    OAuth is used if `account` or its netrc entry has a client id, or if the host is Outlook's.
    """
    entry = account.find_netrc_entry()
    if account.client_id or (entry and entry.client_id) or find_provider_by_host(account.mailbox.host) == OUTLOOK:
        return _sign_in_with_oauth(account, entry)
    return _sign_in_with_password(account, entry)


def run_login(settings: Settings, account: Account, *, transfer_stores: bool) -> int:
    """Sign in to the mailbox `account`, save its secret in ~/.netrc, print the outcome, and return 0.

    Raise SettingsError, with the secret already saved, if another mailbox owns the stores. With `transfer_stores`, the
    account becomes their owner instead, their location is recorded, a different `mailbox.user` is updated in the
    settings file, and a saved password is used without signing in.
    """
    entry = account.find_netrc_entry()
    has_password = entry and entry.password and not (entry.client_id or account.client_id)
    if not (transfer_stores and has_password):
        account = account._replace(user=sign_in(account))
        print(f"Signed in as {account.user}, and saved in ~/.netrc. Next: `popit3 check`.")
    if not transfer_stores:
        ownership.require_owner(settings.paths, account.identity)
        return 0
    with hold_run_lock(settings.paths):
        ownership.transfer_ownership(settings.paths, account.identity)
        ownership.record_location(settings, account.identity)
        if settings.mailbox.user not in ("", account.user):
            settings_editor.update_settings_file("mailbox", user=account.user)
    print(f"The stores in {settings.paths.state.parent} now belong to {account.identity.address}.")
    return 0
