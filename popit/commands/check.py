"""`popit3 check`: test each setting and service that the hourly run needs, and print one line for each."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import requests

import gdata
from popit.commands import dry_run, service_checks
from popit.commands.dry_run import SyncPreview
from popit.context import RunContext, create_read_only_run
from popit.errors import PopitError, SettingsError, convert_exception, get_root_cause
from popit.output import encryption, feed_upload, hosting, publish, site
from popit.parsing import sender_stats
from popit.ranking import api_key
from popit.settings import Settings, get_settings_path, load_settings
from popit.sources.account import Account, AccountOverrides, obtain_credentials, open_session
from popit.store import integrity
from popit.system import cli, credentials
from popit.system.cli import format_count
from popit.system.http import HttpSession

_REPORT_MARKER = b"PopIt3"  # Every report contains this.
# For each environment variable, the file or setting that has the same effect under cron.
_PERSISTENT_EQUIVALENTS = {
    "OPENAI_API_KEY": "~/.openai",
    "OPENAI_BASE_URL": "`scoring.base_url`",
    "CV_PATH": "`scoring.cv`",
}


class _CheckReporter:
    """Prints the result lines of the checks, and accumulates the exit status."""

    def __init__(self) -> None:
        self.exit_status = 0
        self._check_name = ""

    def print_result(self, text: str, label: str = "ok") -> None:
        """Print a line with `label`, the current check's name and `text`."""
        print(f"{label:<5}{self._check_name:<10}{text}", flush=True)

    def print_note(self, text: str) -> None:
        """Print `text` as advice, which does not affect the exit status."""
        self.print_result(text, "note")

    def record_failure(self, error: Exception) -> None:
        """Print `error` as a failure of the current check, and increase `exit_status` to at least that of `error`.

        An exception that is not a PopitError is first converted to one, which gives its message and exit status.
        """
        failure = convert_exception(error)
        self.exit_status = max(self.exit_status, failure.exit_status)
        self.print_result(str(failure), "FAIL")
        cli.log_traceback(error)

    @contextmanager
    def isolate_check(self, check_name: str) -> Iterator[None]:
        """Run the block as the check `check_name`. An exception is recorded as its failure, and is not propagated."""
        self._check_name = check_name
        try:
            yield
        except Exception as error:
            self.record_failure(error)


def _check_files(reporter: _CheckReporter, run: RunContext) -> None:
    """Print a failure if the raw store has lost mail, and a note for each secret file that other users can read.

    `run.mail_index` is first reconciled with the raw store, in memory only.
    """
    with reporter.isolate_check("stores"):
        run.mail_index.reconcile()
        if run.mail_index.metadata.lost_mails:
            raise integrity.build_lost_mail_error(run.mail_index)
        reporter.print_result(f"{format_count(run.mail_index.metadata.mail_count, 'mail')} in {run.paths.raw}.")
    with reporter.isolate_check("secrets"):
        for path in credentials.find_exposed_files(encryption.get_key_path(run.settings)):
            reporter.print_note(f"Other users can read {path}. Run `chmod 600` on it.")


def _check_routes(reporter: _CheckReporter, settings: Settings, preview: SyncPreview | None) -> None:
    """Print a note naming the routes that match no new mail in `preview`, or else the number of alerts in that mail.

    If there is no new mail, or `preview` is None because the mailbox check failed, print that no route was tried.
    """
    routes_text = f"{format_count(len(settings.route), 'route')} set, then by sender"
    if not preview or not preview.unparsed_mails:
        reporter.print_result(f"{routes_text}; no new mail to try them on.")
    elif addresses := preview.find_unmatched_route_addresses(settings):
        advice = "Check the address with `popit3-process --explain`."
        reporter.print_note(f"No new mail matches {', '.join(addresses)}. {advice}")
    else:
        alerts_text = format_count(preview.alert_count, "live alert")
        mails_text = format_count(len(preview.unparsed_mails), "new mail")
        reporter.print_result(f"{routes_text}; they take {alerts_text} from {mails_text}.")


def _check_mail(reporter: _CheckReporter, run: RunContext, account: Account) -> None:
    """Check the credentials and mailbox of `account` and the routes, and print each job board's statistics.

    This signs in, which may save a new refresh token in ~/.netrc, and previews a sync, which downloads only headers and
    deletes nothing. A failure is recorded in `reporter`, not raised.
    """
    login = preview = None
    with reporter.isolate_check("sign-in"):
        login = obtain_credentials(account, reporter.record_failure)
        method = "with a token from Microsoft" if login.is_bearer_token else "by password"
        reporter.print_result(f"{login.user}, {method}")
    with reporter.isolate_check("mailbox"):
        if not login:
            reporter.print_result("Not tried, because the sign-in failed.", "--")
        else:
            with open_session(account, login) as client:
                preview = dry_run.preview_sync(run, client)
            fetch_count = len(preview.plan.mails_to_fetch) + len(preview.plan.deferred_mails)
            reporter.print_result(
                f"{format_count(preview.server_mail_count, 'mail')}, {fetch_count:,} to fetch;"
                f" the next run will delete {len(preview.plan.mails_to_delete):,} from the server"
                f"{preview.format_later_deletions()}."
            )
    with reporter.isolate_check("routes"):
        _check_routes(reporter, run.settings, preview)
    with reporter.isolate_check("boards"):
        for text, needs_attention in sender_stats.format_sender_lines(run.mail_index.metadata, run.settings.zone):
            reporter.print_result(text, "note" if needs_attention else "ok")


def _check_scoring(reporter: _CheckReporter, settings: Settings, account: Account) -> None:
    """Check that the CV loads and, if there is an API key and scoring is not paused, that the model scores a job.

    The model's requests lock the stores, which must be those of `account`, and count against the daily limit. A failure
    is recorded in `reporter`. A note is printed for each variable in `_PERSISTENT_EQUIVALENTS` that is set in the
    environment, which cron won't inherit.
    """
    with reporter.isolate_check("CV"):
        reporter.print_result(service_checks.check_cv(settings))
    with reporter.isolate_check("model"):
        if not settings.scoring.daily_limit:
            reporter.print_note("Scoring is paused. Raise `scoring.daily_limit` to resume.")
        elif not (key := api_key.get_api_key(settings.scoring)):
            reporter.print_note("No key, so jobs get estimates only. For real scores, put one in ~/.openai.")
        else:
            summary, exit_status = service_checks.check_model(settings, account, key)
            reporter.exit_status = max(reporter.exit_status, exit_status)
            reporter.print_result(summary)
        if settings.scoring.preferences and not (settings.scoring.daily_limit and key):
            reporter.print_note(f"{'. '.join(api_key.UNUSED_PREFERENCES_MESSAGE)}.")
        for variable, equivalent in _PERSISTENT_EQUIVALENTS.items():
            if os.environ.get(variable):
                reporter.print_note(f"cron won't see {variable}. Make sure that {equivalent} says the same.")


def _check_anonymous_access(reporter: _CheckReporter, settings: Settings, probe_content: bytes | None) -> None:
    """Request a page from the public URL without a login, and print whether anyone can read the report.

    The page is the uploaded test file, which contains `probe_content`, or the report itself if that is None. Public
    access is a note, not a failure. Raise PopitError if the host is unreachable.
    """
    url = site.get_public_url(settings, service_checks.PROBE_PATH if probe_content else site.REPORT_PATH)
    assert url
    try:
        with HttpSession(settings.publish.timeout) as anonymous_session:
            response = anonymous_session.get(url)
    except requests.RequestException as error:
        cause = "The pages' address can't be reached"
        raise PopitError(cause, "Check `publish.public_url`", get_root_cause(error)) from error
    report_url, status_code = site.get_public_url(settings, site.REPORT_PATH), response.status_code
    if status_code == HTTPStatus.OK and (probe_content or _REPORT_MARKER) in response.content:
        reporter.print_note(f"Anyone can read {report_url}. docs/privacy.md shows how to prevent that.")
    elif status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        reporter.print_result(f"The public can't read {report_url}.")
    else:
        reporter.print_note(
            f"Can't tell whether the public can read {report_url} (HTTP {status_code}). Is it published there?"
        )


def _check_privacy(reporter: _CheckReporter, settings: Settings, probe_content: bytes | None) -> None:
    """Print whether the pages are local, encrypted, behind a login or public. This may create the key file.

    `probe_content` is that of the uploaded test file, or None if there is none. The host is requested without a login.
    Raise PopitError if anyone can list a secret feed's directory, or the host of unencrypted pages is unreachable.
    """
    if not site.get_public_url(settings, ""):
        reporter.print_result("The pages stay on this machine.")
    elif not (settings.publish.url and publish.load_or_create_upload_key(settings)):
        _check_anonymous_access(reporter, settings, probe_content)
    elif feed_upload.is_feed_directory_listable(settings):
        raise PopitError(*feed_upload.FEED_WITHHELD_MESSAGE)
    else:
        key_path = encryption.get_key_path(settings)
        reporter.print_result(f"The public can't read the pages, which are encrypted. Back up {key_path}.")


def _check_hosting(reporter: _CheckReporter, settings: Settings, path: str, expected_content: bytes) -> None:
    """Check that a browser can show the page at `path`, which contains `expected_content`, from its public URL.

    Print a note if a login prevents the check. Raise PopitError if the check fails.
    """
    if not hosting.verify_page(settings, path, expected_content):
        url = site.get_public_url(settings, site.REPORT_PATH)
        reporter.print_note(f"Can't tell whether a browser can show {url}, which needs a login. Open it to see.")


def _check_publishing(reporter: _CheckReporter, settings: Settings) -> None:
    """Check that the WebDAV server accepts a probe page and its host can show it, and check the pages' privacy.

    Without `publish.url` nothing is uploaded, and any local report is requested from `publish.public_url`, if set. A
    failure is recorded in `reporter`, not raised. This may create the key file.
    """
    was_uploaded = False
    with reporter.isolate_check("WebDAV"):
        if not settings.publish.url:
            reporter.print_note(f"No `publish.url`, so the pages are only written to {settings.publish.folder}.")
            if settings.publish.public_url and Path(settings.publish.folder, site.REPORT_PATH).exists():
                _check_hosting(reporter, settings, site.REPORT_PATH, _REPORT_MARKER)
        else:
            with service_checks.upload_probe_file(settings) as probe_content:
                was_uploaded = True
                reporter.print_result(f"{settings.publish.url} took a test file.")
                with reporter.isolate_check("WebDAV"):
                    _check_hosting(reporter, settings, service_checks.PROBE_PATH, probe_content)
                with reporter.isolate_check("privacy"):
                    _check_privacy(reporter, settings, probe_content)
    if not was_uploaded:
        with reporter.isolate_check("privacy"):
            _check_privacy(reporter, settings, None)


def _check_services(reporter: _CheckReporter, run: RunContext, account: Account) -> None:
    """Check the stores, mailbox, scoring and publishing, and send a test push if `notify.url` is set.

    Each result is printed through `reporter`, and a failure does not stop the later checks. See `run_checks` for the
    side effects.
    """
    _check_files(reporter, run)
    _check_mail(reporter, run, account)
    _check_scoring(reporter, run.settings, account)
    _check_publishing(reporter, run.settings)
    if run.settings.notify.url:
        with reporter.isolate_check("push"):
            reporter.print_result(service_checks.check_push(run.settings))


def _require_writable(setting_name: str, directory: Path) -> None:
    """Raise SettingsError, naming `setting_name`, unless `directory` or its nearest existing ancestor is writable."""
    nearest_path = next(path for path in (directory, *directory.parents) if path.exists())
    if not (nearest_path.is_dir() and os.access(nearest_path, os.W_OK)):
        raise SettingsError("A directory can't be written", f"Correct `{setting_name}`", directory)


def run_checks(dbfile: str | None, overrides: AccountOverrides) -> int:
    """Run all the checks, print their results, and return the exit status.

    `dbfile` overrides the raw store's path, and `overrides` the mailbox's settings. If the settings can't be loaded, no
    service is checked. The checks can save a new refresh token, make model requests that count against the daily limit,
    create the key file, upload and delete a probe page, and send a push.
    """
    reporter, run = _CheckReporter(), None
    with reporter.isolate_check("settings"):
        settings = load_settings(dbfile=dbfile)
        account = Account.from_settings(settings, overrides)
        settings.mailbox = account.mailbox
        run = create_read_only_run(settings, account.identity)
        _require_writable("data_dir", settings.paths.mail_index.parent)
        _require_writable("publish.folder", Path(settings.publish.folder))
        settings_path = get_settings_path()
        reporter.print_result(str(settings_path) if settings_path.exists() else "No file, so the defaults apply.")
    with reporter.isolate_check("libgdbm"):
        reporter.print_result(gdata.get_library_version().partition(" (")[0])
    if run:
        _check_services(reporter, run, account)
    return reporter.exit_status
