"""Publishing a page: always to `publish.folder`, and also to the WebDAV server if `publish.url` is set."""

import logging
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gdata import GDataDamagedError
from popit.context import RunContext
from popit.errors import PopitError, SettingsError
from popit.output import encryption, site
from popit.output.encryption import PageKey
from popit.output.render import Page
from popit.settings import Settings
from popit.store import ownership
from popit.store.schema import IssuedKeys, Stage, StageDiagnostic
from popit.store.state import StateStore
from popit.system import files, tls

if TYPE_CHECKING:
    from popit.output.webdav import WebDavClient

logger = logging.getLogger(__name__)

_PRIVATE_FILE_MODE, _PUBLIC_FILE_MODE = 0o600, 0o644


class RenderedPage(NamedTuple):
    """A page with its path in the site and, if it is the timetable, its calendar feed."""

    path: str
    page: Page
    feed: bytes | None = None


def publish_page(
    run: RunContext, render_page: Callable[[], RenderedPage], write_stage: Stage, upload_stage: Stage | None
) -> None:
    """Call `render_page` and write its result as `write_stage`, then upload it as `upload_stage`.

    The upload is skipped if `upload_stage` is None, `publish.url` is unset or rendering fails. Failures are recorded,
    not raised, and a failed write doesn't prevent the upload. After a failed upload, the page is rendered and written
    again, so that it shows that failure.
    """
    rendered_page = None
    if upload_stage:
        # Clear the previous upload failure before rendering, so that a page that is uploaded doesn't report it.
        run.report.start_stage(upload_stage)
    with run.report.isolate_stage(write_stage):
        rendered_page = render_page()
        _write_page(run, rendered_page)
    if not (upload_stage and run.settings.publish.url and rendered_page):
        return
    with run.report.isolate_stage(upload_stage):
        _upload_page(run, rendered_page)
    if run.report.has_failed(upload_stage):
        with run.report.isolate_stage(write_stage):  # Render again, so that the local page reports the failure.
            _write_page(run, render_page())


def list_completeness_warnings(run: RunContext) -> list[StageDiagnostic]:
    """Return the warnings that tell a page's reader why it may be incomplete, or [] if there is no reason.

    One is for fetched mail that is still unparsed, or for a mailbox that was never synced. Another is for an hourly run
    that has stopped, which means no run for over 2 hours 15 minutes.
    """
    health = run.report.health
    if run.has_unparsed_mail:
        text = "Some mail has been fetched but not read, so something may be missing here. Run `popit3`."
    elif not (health.last_run or any(path.exists() for path in (run.paths.raw, run.paths.jobs))):
        text = "The mailbox hasn't been read yet. Run `popit3`."
    else:
        return health.detect_missed_runs(run.now)
    return [StageDiagnostic(text, "", run.now), *health.detect_missed_runs(run.now)]


def load_or_create_upload_key(settings: Settings) -> PageKey | None:
    """Return the key that encrypts uploads, creating it on first use, or None if `publish.seal` is false.

    Raise SettingsError if the pages' public URL is insecure, because browsers provide Web Crypto only over https. Raise
    PopitError if the file of an issued key is missing or has changed.
    """
    if not settings.publish.seal:
        return None
    if not tls.is_secure_url(site.get_public_url(settings, "") or ""):
        remedy = "Use https in `publish.public_url` or `publish.url`, or set `publish.seal = false`"
        raise SettingsError("A browser can decrypt a page only over https, so nothing is uploaded", remedy)
    _replace_missing_local_key(settings)
    return encryption.load_or_create_key(settings)


def load_or_create_serving_key(settings: Settings) -> PageKey:
    """Return the key with which `popit3 serve` exchanges marks with its pages. This may create the key file.

    Every client of that server receives the key, so it is derived from that of the uploaded pages, and differs from it.
    A missing or changed key file raises PopitError only if uploads are encrypted. Otherwise, if no key can be loaded or
    created, a random one is returned and not saved.
    """
    key_path = encryption.get_key_path(settings)
    key = None
    with suppress(GDataDamagedError):  # A damaged state store must not prevent marks from being saved.
        if settings.publish.url and settings.publish.seal:
            key = encryption.load_or_create_key(settings)
        elif not key_path.exists():
            _replace_missing_local_key(settings)
            with suppress(PopitError):  # The key of pages that were once uploaded may yet be restored.
                key = encryption.load_or_create_key(settings)
    if not key and key_path.exists():
        key = PageKey.parse(key_path.read_text(encoding="utf-8-sig", errors="replace"))
    return (key or PageKey.generate()).derive_key("serve")


def _replace_missing_local_key(settings: Settings) -> None:
    """Replace a missing key file with a new key, if the lost key can't have encrypted any upload.

    That is so if the state records at least one key, and none of them with a `publish.url`. The new key is recorded in
    the state too.
    """
    if not encryption.get_key_path(settings).exists():
        issued_keys = StateStore(settings.paths.state).load(IssuedKeys).by_settings_path.values()
        if issued_keys and not any(issued_key.url for issued_key in issued_keys):
            encryption.generate_key(settings)


@contextmanager
def connect_webdav(settings: Settings) -> Iterator[tuple["WebDavClient", PageKey | None]]:
    """Claim `publish.url` for these stores, and yield a client for it with the key of `load_or_create_upload_key`.

    Raise SettingsError if another mailbox already publishes to that URL. If `publish.seal` is true, also raise it if
    the public URL is insecure, and raise PopitError if the key file is missing or has changed.
    """
    from popit.output import webdav  # Deferred, because `requests` is slow to import.

    ownership.claim_publish_target(settings, settings.publish.url)
    with webdav.WebDavClient(settings.publish) as client:
        yield client, load_or_create_upload_key(settings)


def _write_page(run: RunContext, rendered_page: RenderedPage) -> None:
    """Write the page and any calendar feed to `publish.folder`, unencrypted.

    First record that this mailbox publishes to that directory, or raise SettingsError if another mailbox does.
    """
    ownership.claim_publish_target(run.settings, run.settings.publish.folder)
    _write_file(run, rendered_page.path, rendered_page.page.list_chunks())
    if rendered_page.feed:
        _write_file(run, site.PLAIN_FEED_PATH, [rendered_page.feed])


def _write_file(run: RunContext, relative_path: str, chunks: list[bytes]) -> None:
    """Write `chunks` atomically to `relative_path` in `publish.folder`, and count it in the report's "files written".

    Missing directories are created. With `publish.seal`, only the owner can read the file. Otherwise it is
    world-readable, except that an existing file keeps its mode if that gives any access to the group or to others.
    """
    is_private = run.settings.publish.seal
    path = Path(run.settings.publish.folder, relative_path)
    path.parent.mkdir(parents=True, exist_ok=True)
    was_private = path.exists() and not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    mode = _PRIVATE_FILE_MODE if is_private else _PUBLIC_FILE_MODE
    # With no new mail, usually only the page's time has changed.
    if not (was_private == is_private and files.patch_one_sector(path, chunks)):
        files.write_atomically(path, chunks, mode, keep_mode=not (is_private or was_private))
    run.report.counts["files written"] += 1


def _upload_page(run: RunContext, rendered_page: RenderedPage) -> None:
    """Upload the page to `publish.url`, encrypted if `publish.seal` is true, and then any calendar feed.

    Each increments the report's "uploaded" count, and a feed replaces the earlier feeds on the server. This may create
    the key file. Raise PopitError if an upload fails, or for the errors of `connect_webdav`.
    """
    with connect_webdav(run.settings) as (client, key):
        page = rendered_page.page
        content = page.render_encrypted(key) if key else b"".join(page.list_chunks())
        client.put(rendered_page.path, content)
        logger.debug("Uploaded %s (%d bytes, %s)", rendered_page.path, len(content), "encrypted" if key else "plain")
        run.report.counts["uploaded"] += 1
        if rendered_page.feed:
            from popit.output import feed_upload  # Deferred, because `requests` is slow to import.

            feed_upload.upload_feed(run, client, rendered_page.feed, key)
            run.report.counts["uploaded"] += 1
