"""The paths and URLs of the published files."""

from popit.output.encryption import PageKey
from popit.settings import Settings

REPORT_PATH = "JobAnalysis/index.html"
MARKS_PATH = "JobAnalysis/marks.txt"
TIMETABLE_PATH = "DavidLloyd/timetable.html"
PLAIN_FEED_PATH = "DavidLloyd/timetable.ics"
FEED_DIRECTORY = "DavidLloyd/"
FEED_INDEX_PATH = "DavidLloyd/index.html"  # A blank page, which prevents a directory listing.

_FEED_SECRET_BYTES = 16


def get_secret_feed_path(key: PageKey) -> str:
    """Return the feed's unguessable path, derived from `key`. The feed is plaintext, as calendars can't decrypt."""
    return f"{FEED_DIRECTORY}{key.derive_key('feed').secret[:_FEED_SECRET_BYTES].hex()}.ics"


def get_upload_url(settings: Settings, path: str) -> str | None:
    """Return the URL of `path` under `publish.url`, or None if that is not set."""
    base_url = settings.publish.url
    return f"{base_url.rstrip('/')}/{path}" if base_url else None


def get_public_url(settings: Settings, path: str) -> str | None:
    """Return the URL of `path` under `publish.public_url`, or else `publish.url`, or None if neither is set."""
    base_url = settings.publish.public_url
    return f"{base_url.rstrip('/')}/{path}" if base_url else get_upload_url(settings, path)
