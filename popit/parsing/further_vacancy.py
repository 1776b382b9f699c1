"""Parsing the other job that a reply to an application goes on to pitch."""

import re

from msgspec.structs import replace

from popit.mail.forwarding import OriginalMessage
from popit.mail.html_text import Line, strip_quoted_history
from popit.mail.message import Mail
from popit.parsing import free_text
from popit.parsing.message_results import MessageContext
from popit.parsing.models import ParseResult, RetentionPolicy
from popit.settings import RECRUITER_SOURCE
from popit.store.models import (
    EventRecord,
    MailKind,
    Record,
    RetentionClass,
)

_FURTHER_VACANCY_KEYWORDS = ("another", "also", "different", "new ", "do have", "else")
# "I do have another role", "we are also recruiting"
_FURTHER_VACANCY = re.compile(
    r"\b(?:I|we)(?:['’]\w+)?(?: \w+){0,3}? (?:(?:have|got) (?:another|a new|a different|something else)"
    r"|(?:also|do) (?:have|need|recruiting|hiring|working on|looking for))\b",
    re.I,
)


def parse_further_vacancy(mail: Mail, event: EventRecord) -> ParseResult | None:
    """Return a result with `event` and the other job that the reply `mail` goes on to pitch, or None if it has none.

    The pitch is the text from the first phrase such as "I do have another role". If `event` has the pitched job's
    title, the result has a copy of `event` with no title. Return None if `event` has no contact's email address, or if
    the pitched job has no title or the subject contains it.
    """
    if not (event.advert.email and mail.contains_any_word(_FURTHER_VACANCY_KEYWORDS)):
        return None
    context = MessageContext(mail, OriginalMessage(mail), board=None, is_routed=False)
    lines = strip_quoted_history(next(context.message.iter_body_variants(), []))
    for index, line in enumerate(lines):
        if match := _FURTHER_VACANCY.search(line.text):
            pitch = [Line(line.text[match.start() :]), *lines[index + 1 :]]
            break
    else:
        return None
    from popit.parsing.replies import entities  # Its regular expressions are slow to compile.

    title = entities.extract_title("", [line.text for line in pitch], "")
    advert = free_text.parse_recruiter_mail(title or "", pitch, is_pitch=True)
    if not advert or not advert.job_title or advert.job_title in mail.subject:
        return None
    if event.advert.job_title == advert.job_title:
        event = replace(event, advert=replace(event.advert, job_title=None))
    records: dict[str, Record] = {mail.message_id: context.build_job_record(advert, source=RECRUITER_SOURCE)}
    return ParseResult(
        kind=MailKind.ALERT, records=records, event=event, retention_policy=RetentionPolicy(RetentionClass.JOB)
    )
