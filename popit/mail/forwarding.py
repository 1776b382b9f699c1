"""Extraction of the original message from a mail that was forwarded inline or as an attachment."""

import copy
import logging
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from popit.mail import addresses, html_text
from popit.mail.html_text import Line
from popit.mail.message import Mail

logger = logging.getLogger(__name__)

# The lines before the quoted headers: the forwarder's text and signature, and the headers of any other forward.
_MAX_PREAMBLE_LINE_COUNT = 80
_MAX_HEADER_COUNT = 8

_FROM_HEADER = re.compile(r"\*?(?:from|von|de|van|da) ?:\*? ?(.*)", re.I)
_SUBJECT_HEADER = re.compile(r"\*?(?:subject|betreff|objet|asunto|onderwerp|oggetto) ?:\*? ?(.*)", re.I)
_HEADER_NAME = re.compile(r"\*?[^\W\d][\w -]{0,11} ?:")


class OriginalMessage(NamedTuple):
    """A message as its original sender wrote it, whether it was delivered directly or forwarded."""

    mail: Mail  # With the original sender and subject.
    is_forwarded: bool = False

    def iter_body_variants(self, shown_classes: Collection[str] = ()) -> Iterator[list[Line]]:
        """Yield the lines of the HTML body, then of the plain body, without a forward's preamble and quoted headers.

        Hidden elements with one of `shown_classes` are included. A missing body is skipped. So is one that exceeds a
        limit, whose `MailParseError` is added to `mail.skipped_part_errors`, or raised if it is the only body.
        """
        for lines in html_text.iter_body_variants(self.mail, shown_classes):
            quoted_headers = _find_quoted_headers(lines) if self.is_forwarded else None
            yield lines[quoted_headers.end_index :] if quoted_headers else lines

    @property
    def urls(self) -> list[str]:
        """The link targets in the HTML body or, if that is missing or skipped, in the plain body."""
        return [url for line in next(self.iter_body_variants(), []) for url in line.links]


class _QuotedHeaders(NamedTuple):
    """The original message's headers, as a mail client writes them in the body of an inline forward."""

    sender: str  # Including the display name.
    subject: str
    end_index: int  # Of the first line after the headers.


def extract_original_messages(mail: Mail) -> list[OriginalMessage]:
    """Return the mails attached to `mail`, or else the message that it forwards inline, or else `mail` itself.

    An inline forward is recognised only if `mail.has_forwarding_marker` is True. Raise `MailParseError` if `mail`
    exceeds a limit, or if its only body can't be parsed.
    """
    if attached_mails := mail.extract_attached_mails():
        logger.debug("Attached forward: parsing %d attached mail(s) instead of the body", len(attached_mails))
        return [OriginalMessage(attached_mail, is_forwarded=True) for attached_mail in attached_mails]
    return [_extract_inline_forward(mail) if mail.has_forwarding_marker else OriginalMessage(mail)]


def _extract_inline_forward(mail: Mail) -> OriginalMessage:
    """Return a copy of `mail` with the sender and subject of the headers quoted in its body, if it has any.

    The result is marked as forwarded even if it has none.
    """
    original = copy.copy(mail)
    if quoted_headers := next(filter(None, map(_find_quoted_headers, html_text.iter_body_variants(mail))), None):
        original.sender = addresses.parse_sender(quoted_headers.sender)
        original.sender_name = quoted_headers.sender.partition("<")[0].strip('" ')
        original.subject = quoted_headers.subject
        logger.debug("Inline forward: quoted sender %.80r, subject %.80r", original.sender, original.subject)
    else:
        logger.debug("Inline forward with no quoted From and Subject headers: using the forwarder's")
    return OriginalMessage(original, is_forwarded=True)


def _find_quoted_headers(lines: list[Line]) -> _QuotedHeaders | None:
    """Return the last header block with From and Subject in the first `_MAX_PREAMBLE_LINE_COUNT` `lines`, or None."""
    quoted_headers, start_index = None, 0
    while start_index < min(len(lines), _MAX_PREAMBLE_LINE_COUNT):
        headers, end_index = _parse_header_lines(lines, start_index)
        sender_match = next(filter(None, map(_FROM_HEADER.fullmatch, headers)), None)
        subject_match = next(filter(None, map(_SUBJECT_HEADER.fullmatch, headers)), None)
        if sender_match and subject_match:
            quoted_headers = _QuotedHeaders(sender_match[1], subject_match[1], end_index)
        start_index = max(end_index, start_index + 1)
    return quoted_headers


def _parse_header_lines(lines: list[Line], start_index: int) -> tuple[list[str], int]:
    """Return the consecutive "Name: value" headers in `lines` from `start_index`, and the index after them.

    They end at a new paragraph, or after `_MAX_HEADER_COUNT`. A line that ends in ":" takes the next as its value, as
    in a table. The wrapped end of a plain-text header is skipped.
    """
    headers: list[str] = []
    index = start_index
    while index < len(lines) and len(headers) < _MAX_HEADER_COUNT and _HEADER_NAME.match(lines[index].text):
        line = lines[index]
        if headers and line.starts_paragraph and not line.text.endswith(":"):
            break
        cell_count = 2 if line.text.endswith(":") else 1
        headers.append(" ".join(cell.text for cell in lines[index : index + cell_count]))
        index += cell_count
        is_plain_text = not line.block_ids
        if is_plain_text and _is_continuation_line(lines, index):
            index += 1
    return headers, index


def _is_continuation_line(lines: list[Line], index: int) -> bool:
    """Return True if `lines[index]` is the wrapped end of a header: not a header itself, but directly before one."""
    if index + 1 >= len(lines):
        return False
    line, next_line = lines[index], lines[index + 1]
    if line.starts_paragraph or next_line.starts_paragraph:
        return False
    return not _HEADER_NAME.match(line.text) and bool(_HEADER_NAME.match(next_line.text))
