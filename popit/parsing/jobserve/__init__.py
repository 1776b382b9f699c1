"""The JobServe board: its subjects, and the parsers for its alerts, suggestions, digests and confirmations."""

import re

from popit.mail.html_text import Line
from popit.mail.message import Mail
from popit.parsing.jobserve import links
from popit.parsing.models import Board, BoardParser
from popit.store.models import Advert, ApplicationDetails, MailKind

# The subjects that determine a mail's kind. The first match wins.
_SUBJECT_PATTERNS = {
    # "JobServe Job Application Confirmation"
    MailKind.APPLICATION: r"^(?:jobserve )?job application confirmation",
    # "Ad response to: Tester job alert", "Important information about your job alert"
    MailKind.UNCLASSIFIED: r"^(?:re|ad response to):|\b(?:your|a|this) (?:new )?job alerts?$",
    # "Python Developer job suggestion"
    MailKind.SUGGESTION: r"job suggestions?$",
    # '"Python Developer" job alert', "8 Jobs for Wednesday, 24 December 2025 from JobServe"
    MailKind.ALERT: r"job alert$|\bjobs? for .* from jobserve$",
}
# Mail about the user's account is not an alert, but may show a job: "Review Your Profile", "Your CV has been accessed".
_ACCOUNT_SUBJECT = re.compile(r"\byour (?:profile|cv|account|password)\b", re.I)


def _match_subject(mail: Mail) -> MailKind | None:
    """Return the first kind in `_SUBJECT_PATTERNS` whose pattern matches the subject of `mail`, or None."""
    for kind, pattern in _SUBJECT_PATTERNS.items():
        if re.search(pattern, mail.base_subject, re.I):
            return kind
    return None


def _classify_subject(mail: Mail) -> MailKind | None:
    """Return the kind of `mail`, or None if its subject does not determine it.

    A reply, or a subject about the user's account such as "Review Your Profile", gives UNCLASSIFIED.
    """
    if kind := _match_subject(mail):
        return kind
    return MailKind.UNCLASSIFIED if _ACCOUNT_SUBJECT.search(mail.base_subject) else None


def _is_deletable(mail: Mail) -> bool:
    """Return True if `mail` has the subject of an alert, a suggestion or a confirmation."""
    return _match_subject(mail) not in (None, MailKind.UNCLASSIFIED)


def _is_confirmation(mail: Mail) -> bool:
    """Return True if the body of `mail` confirms an application."""
    return "applied for the job listed below" in " ".join((mail.html or mail.plain_text).split())


def _parse_cards(lines: list[Line]) -> dict[str, Advert | None]:
    """Return the advert of each job in `lines` by job id, or None for an unparsed job. See `alerts.parse_cards`."""
    from popit.parsing.jobserve import alerts  # Deferred, because it compiles many regular expressions.

    return alerts.parse_cards(lines)


def _parse_confirmation(mail: Mail) -> tuple[ApplicationDetails, int]:
    """Return the application that `mail` confirms and the number of jobs it links to, or raise `MailParseError`."""
    from popit.parsing.jobserve import confirmation  # Deferred, because it compiles many regular expressions.

    return confirmation.parse_confirmation(mail)


BOARD = Board(
    "jobserve",
    (links.DOMAIN,),
    parser=BoardParser(
        classify_subject=_classify_subject,
        parse_cards=_parse_cards,
        parse_confirmation=_parse_confirmation,
        is_confirmation=_is_confirmation,
        is_deletable=_is_deletable,
        get_public_url=links.get_public_url,
        get_advert_id=links.extract_id_from_public_url,
        shown_classes=("rest",),
    ),
)
