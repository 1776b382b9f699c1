"""Splitting an mbox file into messages."""

import random

import pytest

from popit.errors import PopitError
from popit.sources import files
from popit.sources.mbox import format_mbox_entry
from tests.support.mails import build_alert, build_job

THUNDERBIRD_SEPARATOR = b"From - Mon Jan 05 09:30:00 2026\n"
ESCAPED_SEPARATOR = b">" + THUNDERBIRD_SEPARATOR
DOUBLE_SEPARATOR = THUNDERBIRD_SEPARATOR + ESCAPED_SEPARATOR
SEPARATORS = [
    THUNDERBIRD_SEPARATOR,
    DOUBLE_SEPARATOR,
    b"From a@example.org  Mon Jan  5 09:30 GMT 2026\n",
    b"From 1790@xxx Mon Jan 05 09:30:00 +0000 2026\n",
    b"From a at example.org  Mon Jan  5 09:30:00 2026\n",
    b"From MAILER-DAEMON Mon, 5 Jan 2026 09:30:00 +0100 (CET)\n",
    b"From a@example.org 2026-01-05T09:30:00Z\n",
    b"From a@example.org\n",
    b"From \n",
]
BODY_WITH_FROM_LINES = b"""
From day one you will lead.

From Monday 5 Jan 2026 09:00
Location: London

From our client
Subject: a role

From \nLocation: Leeds

From a@example.org Mon Jan  5 09:30:00 2026
is how an mbox starts.
"""


def parse_mbox(directory, content):
    """Write `content` to a file in `directory`, and return the messages that are read from it."""
    mbox_path = directory / "mbox"
    mbox_path.write_bytes(content)
    return list(files.read_mail_file(mbox_path))


@pytest.mark.parametrize("separator", SEPARATORS)
def test_only_from_line_followed_by_headers_starts_message(tmp_path, separator):
    messages = [b"X-Mozilla-Status: 0001\nSubject: %d\n%s" % (index, BODY_WITH_FROM_LINES) for index in range(3)]
    content = b"".join(separator + message + b"\n" for message in messages)
    for prefix in (b"", b"\n", b"\xef\xbb\xbf"):
        assert parse_mbox(tmp_path, prefix + content) == messages
    crlf_messages = parse_mbox(tmp_path, content.replace(b"\n", b"\r\n"))
    assert [message.replace(b"\r", b"")[:-1] for message in crlf_messages] == messages


def test_random_messages_survive_export_and_import(tmp_path):
    rng = random.Random(1)
    lines = [*SEPARATORS, ESCAPED_SEPARATOR, b">>From x\n", b"Subject: x\r\n", b"\n", b"\r\n", b"\xff\0\n"]
    messages = [b"".join(rng.choices(lines, k=rng.randint(1, 6))) for _ in range(500)]
    assert parse_mbox(tmp_path, b"".join(map(format_mbox_entry, messages))) == messages


def test_text_before_first_message_raises(tmp_path):
    with pytest.raises(PopitError, match="left out"):
        parse_mbox(tmp_path, b"From nowhere\n\n" + THUNDERBIRD_SEPARATOR + b"Subject: x\n\n")


@pytest.mark.usefixtures("scoring_disabled")
def test_import_command_splits_only_at_separators(home):
    alert_with_from_line = build_alert(build_job(1), cte="8bit").replace(
        b"<p>Hi Alex,", b"\r\n\r\nFrom day one\r\n<p>Hi Alex,"
    )
    (home / "Inbox").write_bytes(
        THUNDERBIRD_SEPARATOR + alert_with_from_line + b"\n" + DOUBLE_SEPARATOR + build_alert(build_job(2))
    )
    (home / "notes").write_bytes(b"From day one\nyou will lead.\n")
    mail_directory = home.write_mails(
        DOUBLE_SEPARATOR + build_alert(build_job(3)), ESCAPED_SEPARATOR + build_alert(build_job(4))
    )
    home.assert_fails("process_emails", "--import", "notes", "Inbox", mail_directory, expected_message="holds no mail")
    assert sorted(home.read_jobs()) == [f"Python Developer {number}" for number in (1, 2, 3, 4)]
    assert len(home.read_raw_mails()) == 4
