"""Recognising an employer's own alert, whose cards name a department where a board's name the company."""

import logging
import re
from collections.abc import Sequence

from popit.mail.html_text import Line
from popit.parsing.cards import classification
from popit.store.models import Advert
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)

_MAX_INTRODUCTION_LINE_COUNT = 4
_NAME = r"((?:[A-Z][\w'’-]*)(?: (?:(?:&|and|of) )?[A-Z][\w'’-]*){0,4}?)"
_EMPLOYER_PATTERNS = (
    re.compile(rf"\b(?:the|our) {_NAME} [Tt]alent (?:[Cc]ommunity|[Nn]etwork|[Pp]ool)"),
    re.compile(
        r"\b(?:interest in(?: (?:a career|working) (?:at|with|for))?|(?:are connected|interest card) with"
        rf"|(?:jobs?|openings?|opportunit(?:y|ies)|roles?|positions?|vacanc(?:y|ies))(?: for you)? at) {_NAME}"
        r"(?=[.,!:]|$| in | that )"
    ),
)
_LEGAL_SUFFIX = re.compile(r"\b(?:Ltd|Limited|Inc|LLC|LLP|[Pp]lc|PLC|GmbH|Pty|Corp(?:oration)?)\b")


def _find_employer(subject: str, lines: Sequence[Line]) -> str | None:
    """Return the employer, as in "New jobs at Acme", in the first four non-empty `lines` or else `subject`, or None."""
    texts = [*[line.text for line in lines if line.text][:_MAX_INTRODUCTION_LINE_COUNT], subject]
    names = (match[1] for text in texts for pattern in _EMPLOYER_PATTERNS if (match := pattern.search(text)))
    return next((name for name in names if not ALERT_TERMS.contains_phrase("board name term", name)), None)


def assign_employer(adverts: Sequence[Advert], subject: str, lines: Sequence[Line]) -> None:
    """Overwrite the company of all `adverts` with the employer that the alert names, as in "New jobs at Acme", if any.

    The name is taken from the opening `lines`, or else `subject`. Nothing changes if an advert's company matches it or
    has a legal suffix such as "Ltd", because the cards then name companies, not the employer's departments.
    """
    employer = _find_employer(subject, lines)
    if not employer or classification.contains_occupation(employer):
        return
    companies = [advert.company for advert in adverts if advert.company]
    if not any(employer in company or company in employer or _LEGAL_SUFFIX.search(company) for company in companies):
        logger.debug("It is the alert of the employer %.80r, so %.200r are departments", employer, companies)
        for advert in adverts:
            advert.company = employer
