"""Saving and restoring the samples: stores that a released version wrote, one directory for each storage format."""

import json
import os
import shutil
import sys
import tempfile
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

import vobject
from playwright.sync_api import sync_playwright

from tests.support import servers
from tests.support.home import MAIL_INDEX_STORE

REPORT_PATH = "JobAnalysis/index.html"
FEED_PATH = "DavidLloyd/timetable.ics"

CalendarEvent = namedtuple("CalendarEvent", "uid sequence start summary")


def run_generator(generate_sample):
    """Call `generate_sample` with the release's checkout and the output directory from argv, and a temporary one."""
    checkout, output_directory = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary_directory:
        Path(temporary_directory).chmod(0o755)
        generate_sample(checkout.resolve(), output_directory, Path(temporary_directory))


@contextmanager
def launch_chromium():
    path = servers.require_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=servers.CHROMIUM_FLAGS)


def read_local_storage(page):
    return page.evaluate("({...localStorage})")


def save_sample(home, output_directory, **json_files):
    """Copy the stores, CV and calendar feed of `home`, and write each of `json_files` as NAME.json."""
    output_directory.mkdir()
    for store_path in home.directory.glob(".*.gdbm"):
        shutil.copy(store_path, output_directory / f"{store_path.stem.lstrip('.')}.db")  # Git ignores *.gdbm.
    shutil.copy(home / "cv.txt", output_directory)
    shutil.copy(home.site_directory / FEED_PATH, output_directory)
    for name, content in json_files.items():
        (output_directory / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def read_json(sample_directory, name):
    return json.loads((sample_directory / f"{name}.json").read_text())


def restore_sample(home, sample_directory):
    """Copy the sample's stores and CV into `home`, and put its mail on the server under the same UIDLs."""
    for store_path in sample_directory.glob("*.db"):
        shutil.copy(store_path, home / f".{store_path.stem}.gdbm")
    # The sample's ledger has each store's mtime, which Git does not preserve.
    for store_name, stamp in home.read_store(MAIL_INDEX_STORE)[" summary"]["stamps"].items():
        mtime_ns = int(stamp.partition(":")[2])
        os.utime(home / store_name, ns=(mtime_ns, mtime_ns))
    shutil.copy(sample_directory / "cv.txt", home / "cv.txt")
    raw_mails = home.read_raw_mails()
    home.mailbox.add_mails(*(raw_mails[uidl] for uidl in sorted(raw_mails, key=int)))


def read_store_files(home):
    """Return the bytes of each store in `home`, by file name."""
    return {path.name: path.read_bytes() for path in home.directory.glob(".*.gdbm")}


def read_calendar_events(path):
    """Return a CalendarEvent for each event in the iCalendar file at `path`, which must have at least one."""
    events = vobject.readOne(path.read_bytes().decode()).vevent_list
    return [
        CalendarEvent(event.uid.value, event.sequence.value, event.dtstart.value, event.summary.value)
        for event in events
    ]


def assert_no_repeated_requests(proxy, model, ntfy):
    """Assert that no mail was downloaded, no score was requested and no notification was sent."""
    assert proxy.count_commands(b"RETR") == 0
    assert model.requests == []
    assert ntfy.requests == []
