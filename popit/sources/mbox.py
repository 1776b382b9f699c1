"""The mbox format: a tolerant parser for its variants, and an mboxrd writer whose output parses back exactly."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from popit.errors import PopitError
from popit.mail.fingerprint import BOM
from popit.mail.message import Mail

_EXPORT_SEPARATOR_PREFIX = b"From popit3 "
_DEFAULT_DATE = "Thu Jan  1 00:00:00 1970"

# Many programs don't escape a body line such as "From day one", so "From " alone is not a separator.
_SEPARATOR_PATTERN = re.compile(
    rb"""
    (?: ^ | (?<=\A\xef\xbb\xbf) ) From[ ]
    (?:
        popit3[ ] \w{3}[ ]\w{3}[ ][ \d]\d[ ][\d:]{8}[ ]\d{4} \r?\n   # An export holds any mail, even with no headers.
    |
        (?: \S*+ | "[^"\n]*+"\S*+ | \S++[ ]at[ ]\S++ ) [ \t]*+       # The sender: "a@example.org", "-"
        (?:
            [A-Z][a-z]{2},?[ ]+ \w{1,3}[ ]+ \w{1,3}[ ]+ (?:\d{4}[ ]+)?   # "Mon Jan  5 ", "Mon, 5 Jan 2026 "
        |   \d{4}-\d\d-\d\d[T ]                                          # "2026-01-05T"
        )
        \d\d?:\d\d (?: :\d\d[ ].* | [-+:.()\dA-Z \t]*+ \r? ) \n         # "09:30:00 +0000 2026"
        (?: >+From[ ].*\n | \r?\n )*+                                # Thunderbird may repeat the line, escaped.
        (?= [\w-]++[ \t]*: )                                         # A header.
    |
        (?: - | \S+@\S+ | MAILER-DAEMON )? [ \t]*+ \r?\n             # With no date, a standard header must follow.
        (?: >+From[ ].*\n )*+
        (?= (?: (?:[\w-]++:|[ \t]) .*\n )*? (?i:from|received|message-id|subject): )
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
_ESCAPE_POSITION_PATTERN = re.compile(rb"^(?=>*From )", re.MULTILINE)
_ESCAPE_CHARACTER_PATTERN = re.compile(rb"^>(?=>*From )", re.MULTILINE)


def _decode_entry(entry: bytes) -> bytes:
    """Return the mail in `entry`, with its "From " lines unescaped and without the entry's final blank line."""
    return _ESCAPE_CHARACTER_PATTERN.sub(b"", entry[:-1] if entry.endswith(b"\n\n") else entry)


def read_mbox(path: Path) -> Iterator[bytes]:
    """Yield the mails in the non-empty mbox at `path`, with their "From " lines unescaped.

    Raise PopitError if it has no separator line. If text precedes the first separator, yield every mail first, and then
    raise PopitError to report the skipped text.
    """
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        separator = _SEPARATOR_PATTERN.search(content)
        if not separator:
            raise PopitError("A file holds no mail", "Save the mail as .eml or mbox", path)
        has_leading_text = bool(content[: separator.start()].removeprefix(BOM).strip())
        while separator:
            entry_start = separator.end()
            separator = _SEPARATOR_PATTERN.search(content, entry_start)
            yield _decode_entry(content[entry_start : separator.start() if separator else len(content)])
    if has_leading_text:
        raise PopitError("The start of an mbox isn't mail, and was left out", "Check its first lines", path)


def format_mbox_entry(content: bytes) -> bytes:
    """Return the mail `content` as an mboxrd entry: a separator line, the escaped mail and a blank line.

    A leading BOM is removed, and a missing final newline is added.
    """
    sent_at = Mail(content).sent_at
    date = sent_at.ctime() if sent_at else _DEFAULT_DATE
    # A BOM would hide the headers from mail programs.
    escaped_content = _ESCAPE_POSITION_PATTERN.sub(b">", content.removeprefix(BOM))
    terminator = b"\n" if escaped_content.endswith(b"\n") else b"\n\n"
    return _EXPORT_SEPARATOR_PREFIX + date.encode() + b"\n" + escaped_content + terminator
