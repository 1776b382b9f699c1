"""The parser for JobServe's confirmation of an application: a preamble, the job, and labels such as `Reference:`."""

import logging
import re
from itertools import pairwise

from popit.errors import MailParseError
from popit.mail import html_text
from popit.mail.html_text import Line
from popit.mail.message import Mail
from popit.parsing.attributes import extraction
from popit.parsing.cards import classification
from popit.parsing.jobserve import links
from popit.parsing.jobserve.fields import MAX_TITLE_LENGTH, consume_summary, find_job_links
from popit.store.models import ApplicationDetails
from popit.text.labels import LabelSet

logger = logging.getLogger(__name__)

_MAX_LINES_PER_LABEL = 2  # The label, and its value in the next table cell.
_MAX_PREAMBLE_GAP_LINE_COUNT = 3  # Between two lines that are recognised as part of the preamble.
_MIN_PREAMBLE_SENTENCE_WORD_COUNT = 6
_MAX_CV_FILE_SEARCH_LENGTH = 600

_LABELS = LabelSet(
    {"ref": "reference", "company": "posted by", "contact": "contact", "telephone": "telephone", "email": "e-?mail"}
)
_VALUE_PATTERNS_BY_FIELD = {
    "email": re.compile(r"\S+@\S+"),
    "telephone": re.compile(r"[^@]{0,20}\d{3}[^@]{0,30}"),  # "+44 (0)20 7946 0000 ext. 1"
}
_DEFAULT_VALUE_PATTERN = re.compile(r".{1,80}")
# "Dear Alex,", "You have applied for the job listed below."
_PREAMBLE_PHRASE = re.compile(r"applied for the job|view full job details|^(?:dear|hi|hello)\b", re.I)
# "[cv.docx]", "(My CV (2).pdf)"
_CV_FILE_NAME = re.compile(r"[(\[]((?:[^()\[\]]|\(\d+\)){1,200}\.(?:pdf|docx?|rtf|txt|odt|pages))\s?[)\]]", re.I)


def parse_confirmation(mail: Mail) -> tuple[ApplicationDetails, int]:
    """Return the application that `mail` confirms, and the number of jobs that it links to.

    Raise `MailParseError` if no body variant contains the job, or if the mail exceeds a limit.
    """
    for lines in html_text.iter_body_variants(mail):
        job_links = find_job_links(lines)
        application = _parse_body([line for line in lines if line.text])
        if application:
            application.job_url = links.get_public_url(job_links[0].url) if job_links else None
            application.ref = application.ref or _extract_reference(mail.subject)
            application.application_id = application.ref
            linked_job_count = len({link.job_id for link in job_links})
            logger.debug("Confirmation of %.80r, with links to %d job(s)", application.job_title, linked_job_count)
            return extraction.extract_attributes_within_limit(application), linked_job_count
    raise MailParseError("the job that it confirms an application for can't be found in it")


def _extract_reference(subject: str) -> str | None:
    """Return the text after "confirmation" in `subject`, such as "JS-1" in "... Confirmation (JS-1)", or None."""
    _, *suffixes = re.split("confirmation", subject, maxsplit=1, flags=re.I)
    return "".join(suffixes).strip(" :-–()") or None


def _parse_body(lines: list[Line]) -> ApplicationDetails | None:
    """Return the application in the `lines` of one body variant, or None if they are not a confirmation.

    A confirmation has a preamble ("You have applied for the job"), a title, and a `Reference` or `Posted by` label.
    """
    labels_start = _find_labels_start(lines)
    if labels_start is None:
        logger.debug("Body variant rejected: it has no `Reference` or `Posted by` label")
        return None
    application = ApplicationDetails()
    _assign_labelled_values(application, lines[labels_start:])
    job_lines = _consume_preamble(application, lines[:labels_start])
    if not job_lines or len(job_lines[0].text) > MAX_TITLE_LENGTH:
        logger.debug("Body variant rejected: it has no preamble followed by a title")
        return None
    application.job_title = job_lines[0].text
    description_lines = consume_summary(application, job_lines[1:])
    application.description = html_text.join_lines(description_lines) or None
    return application


def _find_labels_start(lines: list[Line]) -> int | None:
    """Return the index in `lines` at which the final `Reference` and `Posted by` labels start, or None.

    None means that neither label occurs. Earlier ones are ignored, because they may be part of the description.
    """
    reference_indexes = _find_label_indexes("ref", lines)
    company_indexes = _find_label_indexes("company", lines)
    if not reference_indexes and not company_indexes:
        return None
    start = (reference_indexes or company_indexes)[-1]
    for index in reversed(company_indexes):
        if start - _MAX_LINES_PER_LABEL <= index < start:
            start = index
    return start


def _find_label_indexes(field: str, lines: list[Line]) -> list[int]:
    """Return the indexes of the `lines` that are labels for `field`, such as `Posted by:` for "company"."""
    labels = (_LABELS.parse_line(line.text) for line in lines)
    return [index for index, label in enumerate(labels) if label and label.field == field]


def _assign_labelled_values(application: ApplicationDetails, lines: list[Line]) -> None:
    """Set the empty `ref`, `company`, `contact`, `telephone` and `email` of `application` from the labels in `lines`.

    Each field takes the first of its labels that has a value, either on the same line or on the next.
    """
    for line, next_line in pairwise([*lines, Line("")]):
        label = _LABELS.parse_line(line.text)
        if label and not getattr(application, label.field):
            setattr(application, label.field, label.value or _parse_next_cell(label.field, next_line.text))


def _parse_next_cell(field: str, text: str) -> str | None:
    """Return `text`, the line after a label for `field`, if it is a valid value for `field`, or else None.

    Another label is not valid. It would be the next line if the value's table cell were empty.
    """
    pattern = _VALUE_PATTERNS_BY_FIELD.get(field, _DEFAULT_VALUE_PATTERN)
    return text if pattern.fullmatch(text) and not _LABELS.parse_line(text) else None


def _consume_preamble(application: ApplicationDetails, lines: list[Line]) -> list[Line]:
    """Return the `lines` from the job's title on, without buttons, or [] if no preamble precedes it.

    The preamble is the greeting and text such as "You have applied for the job". If it names a CV file, set
    `application.cv_file`.
    """
    preamble_end = None
    for index, line in enumerate(lines):
        if preamble_end is not None and index > preamble_end + _MAX_PREAMBLE_GAP_LINE_COUNT:
            break
        cv_match = _CV_FILE_NAME.search(line.text[:_MAX_CV_FILE_SEARCH_LENGTH])
        if cv_match:
            application.cv_file = cv_match[1].strip()
        if cv_match or _PREAMBLE_PHRASE.search(line.text):
            preamble_end = index + 1
    if preamble_end is None:
        return []
    remaining_lines = [line for line in lines[preamble_end:] if not links.is_button_line(line)]
    title_index = 0
    while title_index < len(remaining_lines) - 1 and _is_preamble_sentence(remaining_lines[title_index].text):
        title_index += 1
    return remaining_lines[title_index:]


def _is_preamble_sentence(text: str) -> bool:
    """Return True if `text` is a sentence with enough words to continue the preamble rather than be the title."""
    return classification.is_sentence(text) and classification.count_words(text) >= _MIN_PREAMBLE_SENTENCE_WORD_COUNT
