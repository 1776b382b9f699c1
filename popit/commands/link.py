"""`popit3 link`: print the pages' URLs with the key that decrypts them, and optionally rotate that key."""

import sys
from contextlib import suppress
from pathlib import Path

from popit import pipeline
from popit.context import RunContext, open_locked_run
from popit.errors import PopitError, SettingsError
from popit.output import encryption, marks_file, publish, site
from popit.output.encryption import PageKey
from popit.settings import Settings
from popit.store.ownership import require_own_stores
from popit.store.schema import Stage
from popit.system import tls


def _rotate_key(run: RunContext) -> None:
    """Overwrite the key file with a new key, and upload the marks file, both pages and the feed again with it.

    If the old key can be loaded, the server's marks are merged first, so that an unreachable server raises PopitError
    and leaves the old key in effect. A failure of the later uploads is recorded in `run.report`.
    """
    old_key = None
    with suppress(PopitError):  # A lost key is one reason for a rotation.
        old_key = encryption.load_or_create_key(run.settings)
    if old_key:
        with publish.connect_webdav(run.settings) as (server, _):
            marks_file.sync_marks_file(run, server, old_key)
    new_key = encryption.generate_key(run.settings)
    with run.report.isolate_stage(Stage.MARKS), publish.connect_webdav(run.settings) as (server, _):
        marks_file.sync_marks_file(run, server, new_key, is_key_rotation=True, previous_key=old_key)
    pipeline.publish_timetable(run)
    pipeline.publish_report(run)


def _print_qr_code(url: str) -> None:
    """Print `url` to stdout as a QR code of block characters."""
    import segno  # Slow to import, and needed only on a terminal.

    segno.make(url, error="l").terminal(compact=True, border=2)


def _print_public_urls(settings: Settings, key: PageKey | None) -> None:
    """Print the URLs of the pages and feed, and a QR code on a terminal. `key` is None for unencrypted pages."""
    fragment = f"#{key.encoded}" if key else ""
    report_url = site.get_public_url(settings, site.REPORT_PATH)
    upload_url = site.get_upload_url(settings, site.REPORT_PATH)
    feed_path = site.get_secret_feed_path(key) if key else site.PLAIN_FEED_PATH
    if sys.stdout.isatty():
        _print_qr_code(f"{report_url}{fragment}")
    print(f"Report:     {report_url}{fragment}")
    print(f"Timetable:  {site.get_public_url(settings, site.TIMETABLE_PATH)}{fragment}")
    print(f"Calendar:   {site.get_public_url(settings, feed_path)}")
    if key and upload_url and upload_url != report_url and tls.is_secure_url(upload_url):
        print(f"Save marks: {upload_url}{fragment}")
    if key:
        key_path = encryption.get_key_path(settings)
        print(f"\nOpen the report's link once on each device, and keep it secret. Back up {key_path}.")
    else:
        print("\n`publish.seal` is false, so anyone who has these addresses can read the pages.")


def print_links(settings: Settings) -> None:
    """Print the pages' URLs, creating their key if needed, or the local report's URL if `publish.url` is unset.

    There is no key if `publish.seal` is false. Otherwise raise SettingsError if the public URL is insecure, and
    PopitError if the file of an existing key is missing or has changed.
    """
    if settings.publish.url:
        _print_public_urls(settings, publish.load_or_create_upload_key(settings))
    else:
        print(f"Report:     {Path(settings.publish.folder, site.REPORT_PATH).as_uri()}")
        print("\nWith no `publish.url` nothing is uploaded. `popit3 serve` shows the pages, and saves your marks.")


def run_link(settings: Settings, *, rotate_key: bool) -> int:
    """Print the pages' URLs, after replacing their key if `rotate_key` is set, and return the exit status.

    Rotation uploads the pages and marks again, so earlier links stop working. Raise SettingsError if the stores are not
    this mailbox's, or for a rotation unless `publish.url` and `publish.seal` are set.
    """
    require_own_stores(settings)
    exit_status = 0
    if rotate_key:
        if not (settings.publish.url and settings.publish.seal):
            remedy = "Set `publish.url` and `publish.seal`"
            raise SettingsError("No page is encrypted, so there is no key to replace", remedy)
        with open_locked_run(settings) as run:
            _rotate_key(run)
        exit_status = run.report.exit_status
    print_links(settings)
    return exit_status
