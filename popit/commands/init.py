"""`popit3 init`: create the settings file and, on a terminal, prompt for the settings."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from getpass import getpass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from popit import pipeline
from popit.commands import crontab, dry_run, link, login, requirement_prompts, service_checks
from popit.commands.settings_editor import create_settings_file, roll_back_on_error, update_settings_file
from popit.context import create_read_only_run
from popit.errors import PopitError, SettingsError
from popit.output import hosting, ntfy, publish
from popit.parsing import boards
from popit.parsing.board_labels import format_source
from popit.ranking import api_key, cv
from popit.ranking.api_key import ApiKeyRequiredError
from popit.settings import Mailbox, MailProtocol, Settings, get_settings_path, load_settings
from popit.sources.account import Account, AccountOverrides, obtain_credentials, open_session
from popit.sources.providers import OUTLOOK, find_provider_by_address, find_provider_by_host
from popit.store.ownership import require_own_stores
from popit.system import cli, credentials
from popit.system.cli import format_count

_PUBLIC_NTFY_URL = "https://ntfy.sh"
_SERVER_PATTERN = re.compile(r"(?:(?P<protocol>imap|pop3)s?://)?(?P<host>[\w.-]+)(?::(?P<port>\d{1,5}))?/?", re.I)

_previous_answers: dict[str, str] = {}  # By question.


class _SetupStep(NamedTuple):
    """One service to configure, with the functions that test it and prompt for its settings."""

    name: str
    is_configured: Callable[[Settings], bool]
    check: Callable[[Settings], str]  # Returns a summary of what works, or raises PopitError.
    prompt: Callable[[Settings], bool]  # Saves the answers. Returns False if the user skips the step.


def _prompt_with_previous_answer(question: str, default: str) -> str:
    """Ask `question`, with its previous answer or else `default` as the default, which saves retyping on a retry."""
    _previous_answers[question] = cli.prompt_text(question, _previous_answers.get(question, default))
    return _previous_answers[question]


def _build_account(settings: Settings) -> Account:
    """Return the mailbox account in `settings`, with no command-line overrides, or raise SettingsError if invalid."""
    return Account.from_settings(settings, AccountOverrides())


def _check_mailbox_and_save_user(settings: Settings) -> str:
    """Log in to the mailbox, save the user name as `mailbox.user` if that is unset, and return a summary.

    A renewed OAuth refresh token is saved in ~/.netrc. Raise PopitError if the login fails, or if the stores are
    another mailbox's or are not where they were last used.
    """
    account = _build_account(settings)
    require_own_stores(settings, account.identity)
    mailbox_login = obtain_credentials(account, cli.log_error)
    with open_session(account, mailbox_login) as client:
        client.quit()
    if not settings.mailbox.user:  # Otherwise a netrc entry that is added later for the same host might be selected.
        update_settings_file("mailbox", user=mailbox_login.user)
    return f"{mailbox_login.user}, at {settings.mailbox.host}."


def _infer_or_prompt_server(address: str, current_mailbox: Mailbox) -> Mailbox:
    """Return the server of the provider of `address`. If that is unknown, prompt, offering `current_mailbox`.

    For Outlook, keep `current_mailbox` if it is already Outlook's. An answer without a scheme is IMAP, or POP3 on port
    995. Raise SettingsError if the answer is malformed.
    """
    if provider := find_provider_by_address(address):
        if provider == OUTLOOK and find_provider_by_host(current_mailbox.host) == OUTLOOK:
            return current_mailbox
        return Mailbox(host=provider.hosts[0], protocol=provider.protocol)
    current_url = f"{current_mailbox.protocol}://{current_mailbox.host}:{current_mailbox.port}"
    default = "" if current_mailbox.host == Mailbox().host else current_url
    answer = _prompt_with_previous_answer("Its IMAP server, as HOST or HOST:PORT (or pop3://HOST)", default)
    match = _SERVER_PATTERN.fullmatch(answer)
    if not match:
        raise SettingsError("That is not a valid host name", "Give one like imap.example.org")
    port = int(match["port"] or 0)
    default_protocol = MailProtocol.POP3 if port == Mailbox().port else MailProtocol.IMAP
    protocol = MailProtocol(match["protocol"].lower()) if match["protocol"] else default_protocol
    return Mailbox(host=match["host"], port=port, protocol=protocol)


def _prompt_mailbox(settings: Settings) -> bool:
    """Prompt for the mailbox's address and server, save them in the settings file, sign in, and return True.

    Signing in saves the password or token in ~/.netrc. Raise PopitError if it fails, or if the address is empty.
    """
    address = _prompt_with_previous_answer(
        "Your mailbox login, usually your e-mail address", settings.mailbox.user
    ).strip("<>")
    if not address:
        raise SettingsError("The mailbox's address is needed", "Type it, or stop with Ctrl-C")
    server = _infer_or_prompt_server(address, settings.mailbox)
    update_settings_file("mailbox", user=address, protocol=str(server.protocol), host=server.host, port=server.port)
    login.sign_in(_build_account(load_settings()))
    return True


def _normalize_cv_path(text: str) -> str:
    """Return the absolute path in `text`, without the shell quotes and escapes that a terminal adds to a dropped file.

    Text that names an existing file, or is not one shell word, is taken literally.
    """
    path = text.strip()
    if not os.path.exists(os.path.expanduser(path)):
        with suppress(ValueError):  # An unclosed quote, or several words.
            (path,) = shlex.split(path)
    return os.path.abspath(os.path.expanduser(path))


def _prompt_cv(settings: Settings) -> bool:
    """Prompt for the CV's path and save it. Return False if the user skips the step."""
    if answer := cli.prompt_text("Your CV (text, Markdown, PDF or .docx; Enter to skip)"):
        update_settings_file("scoring", cv=_normalize_cv_path(answer))
    return bool(answer)


def _check_model(settings: Settings) -> str:
    """Score a fictional job with the language model, unless `scoring.daily_limit` is 0, and return a summary.

    The request counts against today's limit. Raise PopitError if the stores are another mailbox's, a run is in
    progress, the limit is reached or the request fails.
    """
    if not settings.scoring.daily_limit:
        return "Scoring is paused."
    summary, _ = service_checks.check_model(settings, _build_account(settings), api_key.get_api_key(settings.scoring))
    return summary


def _prompt_api_key(settings: Settings) -> bool:
    """Prompt for an OpenAI key and save it in ~/.openai. Return False if the user skips the step."""
    if key := getpass("An OpenAI key, for a model's scores (Enter to rank without one): ").strip():
        credentials.save_openai_key(key)
    return bool(key)


def _save_http_login(url: str, user: str, password: str) -> None:
    """Save `user` and `password` in ~/.netrc, for the host of `url`."""
    credentials.save_password(urlsplit(url).hostname or "", user, password)


def _check_webdav(settings: Settings) -> str:
    """Upload a probe page, check that the pages' public URL serves it intact, delete it, and return a summary.

    The pages' key is first created if one is needed. Raise PopitError if the key is lost, or if the upload or the check
    fails. A separate public URL that requires a login passes unchecked.
    """
    try:
        publish.load_or_create_upload_key(settings)
    except SettingsError:
        raise
    except PopitError as error:
        # A failed step does not save `publish.url`, without which the key can't be replaced.
        remedy = "Restore it from a backup, or set `publish.url` in the settings file and run `popit3 link --new`"
        raise PopitError(error.cause, remedy, error.detail) from error
    with service_checks.upload_probe_file(settings) as probe_content:
        hosting.verify_page(settings, service_checks.PROBE_PATH, probe_content)
        return f"{settings.publish.url} took a test file."


def _prompt_webdav(settings: Settings) -> bool:
    """Prompt for the WebDAV URL and login, and save them. Return False if the user skips the step."""
    answer = cli.prompt_text("A WebDAV folder's URL, to read the page on your phone (Enter to skip)")
    if not answer:
        return False
    update_settings_file("publish", url=answer if "://" in answer else f"https://{answer}")
    validated_url = load_settings().publish.url
    if user := cli.prompt_text("Its user name (Enter for none, or if ~/.netrc has it)"):
        _save_http_login(validated_url, user, getpass("Its password: "))
    return True


def _check_push(settings: Settings) -> str:
    """Send a test notification and return a summary. If the topic needs a login, prompt for it, save it and retry."""
    try:
        return service_checks.check_push(settings)
    except ntfy.NtfyLoginRequiredError:
        user = cli.prompt_text("The topic is protected. Its user name (Enter to give a token)")
        _save_http_login(settings.notify.url, user, getpass("Its password: " if user else "Its token: "))
    return service_checks.check_push(settings)


def _prompt_ntfy_topic(settings: Settings) -> bool:
    """Prompt for an ntfy topic and save its URL. Return False if the user skips the step."""
    topic = cli.prompt_text("An ntfy topic, by name or URL, for pushes (Enter to skip)")
    if not topic:
        return False
    if "://" in topic:
        url = topic
    elif "/" in topic:
        url = f"https://{topic}"
    else:
        url = f"{_PUBLIC_NTFY_URL}/{topic}"
    update_settings_file("notify", url=url)
    return True


def _has_netrc_entry(settings: Settings) -> bool:
    """Return True if ~/.netrc has an entry for the mailbox in `settings`."""
    return _build_account(settings).find_netrc_entry() is not None


_SETUP_STEPS = (
    _SetupStep("mailbox", _has_netrc_entry, _check_mailbox_and_save_user, _prompt_mailbox),
    _SetupStep("CV", lambda settings: bool(settings.scoring.cv), service_checks.check_cv, _prompt_cv),
    _SetupStep(
        "requirements",
        requirement_prompts.has_requirements,
        requirement_prompts.describe_requirements,
        requirement_prompts.prompt_requirements,
    ),
    _SetupStep("model", lambda settings: bool(api_key.get_api_key(settings.scoring)), _check_model, _prompt_api_key),
    _SetupStep("WebDAV", lambda settings: bool(settings.publish.url), _check_webdav, _prompt_webdav),
    _SetupStep("push", lambda settings: bool(settings.notify.url), _check_push, _prompt_ntfy_topic),
)


def _run_step_check(step: _SetupStep) -> None:
    """Run the check of `step` with the saved settings, and print its summary. Raise PopitError if it fails."""
    print(f"✓ {step.name}: {step.check(load_settings())}")


def _check_existing_settings(step: _SetupStep) -> bool:
    """Run the check of `step`, print its summary or its PopitError, and return True if it passes.

    Return False, printing nothing, if `step` is not configured or needs an API key.
    """
    if not step.is_configured(load_settings()):
        return False
    try:
        _run_step_check(step)
    except ApiKeyRequiredError:
        return False
    except PopitError as error:
        print(f"✗ {error}")
        return False
    return True


def _prompt_until_valid(step: _SetupStep) -> None:
    """Prompt for the settings of `step` until they pass its check, or the user skips the step.

    Each failed attempt prints its PopitError, and restores the settings file and the secret files.
    """
    while True:
        try:
            with roll_back_on_error():
                if step.prompt(load_settings()):
                    _run_step_check(step)
            return
        except PopitError as error:
            print(f"✗ {error}")


def _offer_changes() -> None:
    """Prompt again for each step that the user names, until the answer is empty.

    The answer "deletion" only saves `mailbox.delete_expired = false`.
    """
    steps_by_name = {step.name.lower(): step for step in _SETUP_STEPS}
    names = ", ".join(step.name for step in _SETUP_STEPS)
    while name := cli.prompt_text(f"\nTo change an answer, name it ({names}, deletion), or press Enter").lower():
        if name in steps_by_name:
            _prompt_until_valid(steps_by_name[name])
        elif name == "deletion":
            update_settings_file("mailbox", delete_expired=False)  # So that `_offer_deletion` asks.
        else:
            print(f"✗ {name!r} is not one of those.")


def _offer_deletion() -> None:
    """Log in to the mailbox, print how many mails `mailbox.delete_expired` would delete, and enable it if confirmed.

    No mail is deleted. Nothing is printed or asked if the mailbox has no mail of a kind that is ever deleted, or the
    server doesn't allow deleting. Raise PopitError if the login fails.
    """
    settings = load_settings()
    settings.mailbox.delete_expired = True
    account = _build_account(settings)
    with open_session(account, obtain_credentials(account, cli.log_error)) as client:
        preview = dry_run.preview_sync(create_read_only_run(settings, account.identity), client)
    if not preview.can_deletion_apply:
        return
    board_label = format_source(boards.DEFAULT_BOARD.name)
    print(f"\nPopIt3 can delete {board_label}'s expired alerts and confirmations once stored, and no other mail.")
    deletion_count = len(preview.plan.mails_to_delete) + preview.later_deletion_count
    print(f"That would now be up to {format_count(deletion_count, 'mail')}. The rules are in docs/reliability.md.")
    if cli.prompt_confirmation("Delete expired mail?", default=False):
        update_settings_file("mailbox", delete_expired=True)


def _offer_crontab(script_path: Path) -> None:
    """Print the crontab line for `script_path`, unless it is installed, and install it if the user confirms.

    A PopitError is printed, not raised.
    """
    try:
        if crontab.is_available() and crontab.is_installed(script_path):
            return
        print(f"\nThis line runs PopIt3 every hour:\n{crontab.build_crontab_line(script_path)}")
        if not crontab.is_available():
            print("This machine has no `crontab`. Install cron, and run `popit3 init` again.")
        elif cli.prompt_confirmation("Add it to your crontab?", default=True):
            crontab.install_line(script_path)
            print("✓ crontab: added.")
    except PopitError as error:
        print(f"✗ {error}")


def _run_interactive_setup(script_path: Path) -> int:
    """Check or prompt for each of `_SETUP_STEPS`, run the hourly pipeline once, and return its exit status.

    If there is no raw store yet, first save `mailbox.delete_expired = false`. Before the run, offer to change any
    answer and, while that setting is false, to enable it. After the run, whatever its status, offer to add
    `script_path` to the crontab, and print the pages' links.
    """
    if not load_settings().paths.raw.exists():
        # Deletion stays off until the user has seen how much mail it would delete.
        update_settings_file("mailbox", delete_expired=False)
    print(f"Your answers go in {get_settings_path()}, and secrets in ~/.netrc and ~/.openai.\n")
    for step in _SETUP_STEPS:
        if not _check_existing_settings(step):
            _prompt_until_valid(step)
    _offer_changes()
    if not load_settings().mailbox.delete_expired:
        _offer_deletion()

    print("\nReading your mail…", flush=True)
    settings = load_settings()
    exit_status = pipeline.run_hourly(settings, _build_account(settings))
    _offer_crontab(script_path)
    print()
    link.print_links(settings)
    return exit_status


def run_init(cv_argument: str | None, script_path: Path) -> int:
    """Create the settings file if there is none, and return the exit status.

    If stdin is a terminal, run the interactive setup, which includes a first sync. Otherwise save the detected time
    zone in a new file, and print the next steps and the crontab line for `script_path`. `cv_argument`, or else CV_PATH,
    is an optional CV path, which is saved if the file is new or stdin is a terminal. Raise PopitError if it is
    unreadable.
    """
    settings_path, is_interactive = get_settings_path(), sys.stdin.isatty()
    cv_path = cv_argument or os.environ.get("CV_PATH", "").strip()
    if cv_path:
        cv_path = _normalize_cv_path(cv_path)
        cv.read_cv(cv_path)  # Raises for an unreadable CV, before any file is written.
    is_new_file = not settings_path.exists()
    if is_new_file:
        create_settings_file()
        if not is_interactive and (timezone := requirement_prompts.detect_timezone()):
            update_settings_file("", timezone=timezone)
    if cv_path and (is_new_file or is_interactive):
        update_settings_file("scoring", cv=cv_path)
    if is_interactive:
        return _run_interactive_setup(script_path)

    if is_new_file:
        print(f"Wrote {settings_path}." if cv_path else f"Wrote {settings_path}. Set `cv` in it.")
    else:
        advice = f" Under [scoring], it should have: cv = {msgspec.json.encode(cv_path).decode()}" if cv_path else ""
        print(f"{settings_path} exists, and is left as it is.{advice}")
    print("After `popit3 login` and `popit3 check`, add this line with `crontab -e`:\n")
    print(crontab.build_crontab_line(script_path))
    return 0
