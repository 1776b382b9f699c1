"""Completing a record that another program wrote.

Such a record may have only the fields of the storage specification, an HTML description, and a tracking link.
"""

import re

from popit.errors import MailParseError
from popit.mail import html_text
from popit.parsing import boards, minhash
from popit.parsing.attributes import extraction
from popit.settings import OTHER_SOURCE
from popit.store.models import Advert, ApplicationDetails, ApplicationRecord, JobRecord, MailKind
from popit.text.cleaning import clean_line

_HTML_TAG = re.compile(r"<(?:html|p|br|div|span|table|ul|b|a)\b[^<]*>", re.I)
_SINGLE_LINE_FIELDS = ("job_title", "company", "location", "salary", "work_type", "ref", "posted")


def _clean_optional_line(text: str | None) -> str | None:
    """Return `text` as one clean line, or None if it is None or blank."""
    return clean_line(text or "") or None


def _convert_to_plain_text(description: str) -> str | None:
    """Return the HTML or plain `description` as plain text, or None if it is empty or cannot be parsed."""
    try:
        lines = (
            html_text.parse_html(description)
            if _HTML_TAG.search(description)
            else html_text.parse_plain_text(description)
        )
    except MailParseError:
        return None
    return html_text.join_lines(lines) or None


def _complete_advert(advert: Advert) -> None:
    """Convert the fields of `advert` to clean plain text, and remove the tracking from its link, in place.

    Its attributes, such as pay, workplace and skills, are then overwritten with those extracted from the text.
    """
    advert.description = _convert_to_plain_text(advert.description or "")
    for field_name in _SINGLE_LINE_FIELDS:
        setattr(advert, field_name, _clean_optional_line(getattr(advert, field_name)))
    advert.job_url = boards.strip_tracking(clean_line(advert.job_url or ""))
    if isinstance(advert, ApplicationDetails):
        advert.ref = advert.ref or _clean_optional_line(advert.application_id)
    extraction.extract_attributes(advert)


def complete_record(record: JobRecord | ApplicationRecord) -> None:
    """Give `record`, which another program wrote, the fields and formats of one parsed from mail, in place.

    Its advert is cleaned and gets its attributes and MinHash signature, and `source` is the default board. If it has no
    advert, only `source` is set: to that board if its subject names it, or else to `OTHER_SOURCE`.
    """
    if isinstance(record, ApplicationRecord):
        advert: Advert = record.parsed_application
        record.job_type = MailKind.APPLICATION
    elif record.parsed_job:
        advert = record.parsed_job
        record.job_type = record.job_type or MailKind.ALERT
    else:
        board = boards.find_board_in_subject(record.subject or "")
        record.source = board.name if board else OTHER_SOURCE
        return
    _complete_advert(advert)
    record.source = boards.DEFAULT_BOARD.name
    record.signature = minhash.compute_signature(advert.description)
    record.score_reason = _clean_optional_line(record.score_reason)
