"""Uploading the calendar feed, which is protected only by its secret path, and deleting feeds at obsolete paths."""

import logging
from contextlib import suppress
from http import HTTPStatus

import requests

from popit.context import RunContext
from popit.errors import PopitError
from popit.output import site
from popit.output.encryption import PageKey
from popit.output.webdav import WebDavClient
from popit.settings import Settings
from popit.store.schema import PublishedFeeds
from popit.system.http import HttpSession

logger = logging.getLogger(__name__)

# The cause and the remedy of a PopitError.
FEED_WITHHELD_MESSAGE = (
    "The calendar feed is withheld, because an anonymous client can list its directory on the server",
    "Disable the directory listing, and require authentication for PROPFIND",
)
_BLANK_INDEX_PAGE = b'<!doctype html><meta name="robots" content="noindex"><title>PopIt3</title>\n'
_EMPTY_FEED = b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//PopIt3//Timetable//EN\r\nEND:VCALENDAR\r\n"
_MAX_PROBE_TIMEOUT_SECONDS = 5


def upload_feed(run: RunContext, client: WebDavClient, feed: bytes, key: PageKey | None) -> None:
    """Upload `feed` to the secret path derived from `key`, or to the fixed path if None, and delete earlier feeds.

    The path is recorded in the state. With `key`, also upload a blank index.html and, if a directory listing would
    still reveal the secret path, delete every feed and raise PopitError. The caller must already have uploaded the
    timetable, because a listing is detected by that file's name.
    """
    if not key:
        _replace_feeds(run, client, site.PLAIN_FEED_PATH, feed)
        return
    client.put(site.FEED_INDEX_PATH, _BLANK_INDEX_PAGE)
    if is_feed_directory_listable(run.settings):
        _replace_feeds(run, client, None, feed)
        raise PopitError(*FEED_WITHHELD_MESSAGE)
    _replace_feeds(run, client, site.get_secret_feed_path(key), feed)


def is_feed_directory_listable(settings: Settings) -> bool:
    """Return True if an anonymous client can list the feed's directory at its public URL or its upload URL.

    The result is False if the requests fail, or if the timetable, whose name identifies a listing, is not uploaded.
    """
    urls = {site.get_public_url(settings, site.FEED_DIRECTORY), site.get_upload_url(settings, site.FEED_DIRECTORY)}
    timeout = min(settings.publish.timeout, _MAX_PROBE_TIMEOUT_SECONDS)
    return any(_is_listable(url, timeout) for url in urls if url)


def _is_listable(directory_url: str, timeout: float) -> bool:
    """Return True if an anonymous GET or PROPFIND of `directory_url` succeeds and names the timetable's file.

    A network error gives False.
    """
    timetable_file_name = site.TIMETABLE_PATH.removeprefix(site.FEED_DIRECTORY).encode()
    with suppress(requests.RequestException), HttpSession(timeout) as anonymous_session:
        for method in ("GET", "PROPFIND"):
            response = anonymous_session.request(method, directory_url, headers={"Depth": "1"})
            is_success = response.status_code in (HTTPStatus.OK, HTTPStatus.MULTI_STATUS)
            if is_success and timetable_file_name in response.content:
                logger.debug("An anonymous %s lists the calendar feed's directory", method)
                return True
    return False


def delete_feed(client: WebDavClient, feed_path: str) -> None:
    """Delete the feed at `feed_path`. If the server refuses DELETE, overwrite the feed with an empty calendar."""
    client.delete_or_overwrite(feed_path, _EMPTY_FEED)


def _replace_feeds(run: RunContext, client: WebDavClient, feed_path: str | None, feed: bytes) -> None:
    """Delete the other feeds that were uploaded to `publish.url`, and upload `feed` to `feed_path` unless that is None.

    The state records each path from before its upload until its deletion, so an interrupted run orphans no feed. If it
    has no record for this URL, a feed is assumed to be at `site.PLAIN_FEED_PATH`.
    """
    published_feeds, base_url = run.stores.state.load(PublishedFeeds), run.settings.publish.url
    current_paths = [feed_path] if feed_path else []

    def record_paths(paths: list[str]) -> None:
        if published_feeds.by_url.get(base_url) != paths:
            published_feeds.by_url[base_url] = paths
            run.stores.state.save(published_feeds)

    recorded_paths = published_feeds.by_url.get(base_url, [site.PLAIN_FEED_PATH])
    obsolete_paths = [path for path in recorded_paths if path != feed_path]
    record_paths(obsolete_paths + current_paths)
    for path in obsolete_paths:
        delete_feed(client, path)
    record_paths(current_paths)
    if feed_path:
        client.put(feed_path, feed)
        logger.debug("Uploaded the calendar feed (%d bytes)", len(feed))  # Its path is a secret.
