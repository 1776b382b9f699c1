"""`popit3 uninstall`: stop the hourly run, delete the uploaded files, and list the local ones, which are kept."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from popit.commands import crontab
from popit.context import RunContext, open_locked_run
from popit.errors import EXIT_FAILURE, PopitError
from popit.output import encryption, feed_upload, marks_file, site
from popit.output.webdav import WebDavClient
from popit.settings import Settings, get_settings_path
from popit.store import ownership
from popit.store.schema import PublishedFeeds
from popit.system import cli, credentials


def _remove_crontab_line(script_path: Path) -> None:
    """Remove the crontab lines that run `script_path` with the current settings file, and print the outcome.

    Also print each remaining line that mentions PopIt3. If the machine has no `crontab`, only say so. Raise PopitError
    if the crontab can't be read or written.
    """
    if not crontab.is_available():
        print("This machine has no `crontab`. If something else runs PopIt3 every hour, stop that.")
        return
    was_installed = crontab.is_installed(script_path)
    remaining_lines = crontab.remove_lines(script_path)
    print("✓ crontab: removed." if was_installed else "The crontab has no line for these settings.")
    for line in remaining_lines:
        print(f"This line remains, and may run PopIt3. Check it with `crontab -e`: {line}")


def _delete_uploads(run: RunContext) -> None:
    """Delete the pages, the marks file and every calendar feed from the WebDAV server, and print a confirmation.

    If the pages' key can be loaded, the server's marks are first merged into the state. Raise PopitError if another
    mailbox publishes to that URL, the server can't be reached, or a file can be neither deleted nor emptied.
    """
    settings = run.settings
    ownership.claim_publish_target(settings, settings.publish.url)
    feed_paths = {site.PLAIN_FEED_PATH, *run.stores.state.load(PublishedFeeds).by_url.get(settings.publish.url, [])}
    key = None
    if encryption.get_key_path(settings).exists():
        with suppress(PopitError):  # With another key, the marks file is unreadable anyway.
            key = encryption.load_or_create_key(settings)
    with WebDavClient(settings.publish) as client:
        if key:
            marks_file.sync_marks_file(run, client, key)
            feed_paths.add(site.get_secret_feed_path(key))
        for path in feed_paths:
            feed_upload.delete_feed(client, path)
        for path in (site.REPORT_PATH, site.MARKS_PATH, site.TIMETABLE_PATH, site.FEED_INDEX_PATH):
            client.delete_or_overwrite(path, b"\n")
    print(f"✓ {settings.publish.url}: the pages, the marks file and the calendar feed are removed.")


def _iter_remaining_files(settings: Settings) -> Iterator[tuple[Path, str]]:
    """Yield the path and a description of each store, recovery file and other local path that outlasts uninstalling.

    Some may not exist. The files with logins and the embedding model's cache are not included.
    """
    yield (
        settings.paths.raw,
        "every stored mail, including any deleted from the server. `popit3-process --export` saves it",
    )
    paths = settings.paths
    yield paths.user_input, "your stars, stages and notes"
    yield paths.state, "scores and the history of runs"
    yield from zip(paths.derived, ("jobs", "applications", "employers' replies", "gym bookings"), strict=True)
    yield paths.mail_index, "the index of stored mail"
    yield paths.vectors, "the ranking's cache"
    for store_path in (*paths, paths.vectors):
        for file in sorted(store_path.parent.glob(f"{store_path.name}?*")):
            yield file, "a store's recovery file"
    yield Path(settings.publish.folder), "the local pages"
    yield get_settings_path(), "your settings"
    yield encryption.get_key_path(settings), "the pages' key"
    yield ownership.POINTER_DIRECTORY.expanduser(), "where the stores are"


def _print_remaining_items(settings: Settings) -> None:
    """Print the local files and the logins that remain. No secret is printed."""
    print("\nThese remain, for you to keep or delete:")
    for path, description in _iter_remaining_files(settings):
        if path.exists():
            print(f"  {path}: {description}")
    netrc_path, openai_key_path = credentials.get_secret_paths()
    hosts = (settings.mailbox.host, urlsplit(settings.publish.url).hostname, urlsplit(settings.notify.url).hostname)
    for host in dict.fromkeys(filter(None, hosts)):
        for user in credentials.list_users(host):
            print(f"  {netrc_path}: the login of {user or 'a token'} at {host}. Revoke it there too")
    if openai_key_path.exists():
        print(f"  {openai_key_path}: your OpenAI key")
    print("Each browser that opened the page keeps its key and your notes until you clear that site's data.")


def run_uninstall(settings: Settings, script_path: Path) -> int:
    """Ask for confirmation, then remove the crontab line for `script_path` and the uploads. Return the exit status.

    Declining changes nothing and returns 0. A failure of either step is logged, and does not prevent the other. The
    state records the uninstallation if the crontab step succeeded. The local files and logins are kept and listed.
    Raise SettingsError if the stores are not this mailbox's, and RunLockedError, after the crontab step, during another
    run.
    """
    ownership.require_own_stores(settings)
    url = settings.publish.url
    uploads_text = f", and deletes the pages and the calendar feed from {url}" if url else ""
    print(f"This stops the hourly run{uploads_text}. Your mail and local files are kept.")
    if not cli.prompt_confirmation("Go on?", default=False):
        print("Nothing is changed.")
        return 0
    exit_status = 0
    try:
        _remove_crontab_line(script_path)
    except PopitError as error:
        cli.log_error(error)
        exit_status = EXIT_FAILURE
    if url or settings.paths.state.exists():
        with open_locked_run(settings) as run:
            run.report.health.is_uninstalled = not exit_status
            try:
                if url:
                    _delete_uploads(run)
            except PopitError as error:
                run.report.log_failure(PopitError(error.cause, "Run `popit3 uninstall` again", error.detail))
        exit_status = max(exit_status, run.report.exit_status)
    _print_remaining_items(settings)
    return exit_status
