"""What the headers of a mail say about whether it is an alert."""

import re

from popit.mail.message import Mail
from popit.text.vocabulary import ALERT_TERMS

# A receipt links to jobs too: "You've applied", "Your saved job is expiring", "email_application_confirmation".
_NON_ALERT_SUBJECT = re.compile(
    r"\b(?:your (?:application|update from|saved job|job post)|you(?:['’]ve| have)? applied|finish applying"
    r"|apply now to|application (?:submitted|received)|application:|new message|bewerbung|beworben|candidatur[ea]"
    r"|tu solicitud|sollicitatie|ansökan|ansøgning|søknad|aplikacja|zgłoszenie|başvurunuz)",
    re.I,
)
_NON_ALERT_TEMPLATE = re.compile(r"appl(?:y|ied|ication)|saved_job|job_saved|post(?:er|ing)|interview", re.I)


def has_announcement_subject(mail: Mail) -> bool:
    """Return True if the subject of `mail` has a phrase that announces jobs."""
    return ALERT_TERMS.contains_phrase("announcement", mail.subject)


def find_non_alert_marker(mail: Mail) -> str | None:
    """Return the text in the subject or template name of `mail` that shows that it is not an alert, or None.

    For a "non-alert subject" phrase of `ALERT_TERMS`, that text is the whole subject.
    """
    if match := _NON_ALERT_SUBJECT.search(mail.subject):
        return match[0]
    if ALERT_TERMS.contains_phrase("non-alert subject", mail.subject):
        return mail.subject
    match = _NON_ALERT_TEMPLATE.search(mail.template_name)
    return match[0] if match else None
