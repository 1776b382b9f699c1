"""Draft replies and follow-ups, as `mailto:` URLs. PopIt3 sends nothing."""

import re
from datetime import datetime
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from popit.jobs.application_history import ApplicationEvent
from popit.jobs.models import Posting, TrackedApplication
from popit.jobs.open_items import ItemKind, OpenItem
from popit.store.models import ApplicationDetails
from popit.text.cleaning import clean_line
from popit.text.vocabulary import REPLY_TERMS

_MAX_FIELD_LENGTH = 200
_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,200}>")
_FIRST_NAME = re.compile(r"([A-Z][a-z]+) [A-Z][\w'-]+")

_TEXT_BY_ITEM_KIND = {
    ItemKind.OFFER: "Thank you for offering me {job}.",
    ItemKind.INVITATION: "Thank you for getting in touch about {job}. I would be happy to go ahead.",
    ItemKind.CHANGE: "Thank you for the update about {job}.",
    ItemKind.REQUEST: "Thank you for your message about {job}.",
}
_ACCEPTANCE_TEXT = "Thank you. {time} suits me, and I look forward to talking about {{job}}."
_QUESTION_TEXT = "Thank you for your message."  # The mail may not be about a job.
_FOLLOW_UP_TEXT = "I am writing to ask whether there is any news of my application for {job}. I am still interested."
_RECRUITER_TEXT = "Thank you for telling me about {job}. I am interested, and would like to hear more."


def _build_greeting(contact: str, address: str) -> str:
    """Return "Hi Jane" for a `contact` such as "Jane Smith", or "Hello" unless it is a person's two-word name.

    `contact` is taken as a company's name if it starts the domain of `address`, or has a word such as "Careers".
    """
    name_match = _FIRST_NAME.fullmatch(contact)
    words = contact.lower().split()
    is_domain = address.partition("@")[2].startswith("".join(words))
    is_person = not is_domain and REPLY_TERMS.get_set("generic word").isdisjoint(words)
    return f"Hi {name_match[1]}" if name_match and is_person else "Hello"


def _build_mailto_url(address: str, subject: str, text: str, advert: ApplicationDetails, message_id: str) -> str:
    """Return the `mailto:` URL of a draft to `address` that greets the contact of `advert`, and then has `text`.

    `text` is a format string whose `{job}` field names the job of `advert`. `message_id` is that of the mail being
    replied to, or "". It adds "Re:" to `subject` and, if valid, sets In-Reply-To. The draft has no recipient unless
    `address` is one plain address. Every value is percent-encoded, so mail text cannot add a header or a recipient.
    """
    address = address if _ADDRESS.fullmatch(address) else ""
    job = f"the {clean_line(advert.job_title)[:_MAX_FIELD_LENGTH]} role" if advert.job_title else "the role"
    subject = clean_line(subject)[:_MAX_FIELD_LENGTH]
    fields = {
        "subject": subject if subject.lower().startswith("re:") or not message_id else f"Re: {subject}",
        "body": f"{_build_greeting(advert.contact or '', address)},\r\n\r\n{text.format(job=job)}\r\n\r\n",
    }
    if _MESSAGE_ID.fullmatch(message_id):
        fields["in-reply-to"] = message_id
    return f"mailto:{quote(address, safe='@')}?{urlencode(fields, quote_via=quote, errors='replace')}"


def _build_event_reply_url(event: ApplicationEvent, job_title: str | None, text: str) -> str | None:
    """Return the `mailto:` URL of a draft reply to `event`, or None if it has no reply address.

    `text` is a format string whose `{job}` field becomes "the `job_title` role", or "the role" if there is no title.
    """
    record = event.record
    if not record.reply_to:
        return None
    advert = replace(record.advert, job_title=job_title)
    return _build_mailto_url(record.reply_to, record.subject or "", text, advert, event.key)


def build_acceptance_url(item: OpenItem, start: datetime) -> str | None:
    """Return the URL of a reply to `item` that accepts the local time `start`, or None if it has no reply address."""
    text = _ACCEPTANCE_TEXT.format(time=f"{start:%A %-d %B at %H:%M}")
    return _build_event_reply_url(item.event, item.application.advert.job_title, text)


def build_reply_url(item: OpenItem) -> str | None:
    """Return the `mailto:` URL of a draft reply to `item`, if it is an offer, invitation, change or request.

    For an interview at a proposed time that the user confirmed, the draft accepts that time, because confirming it
    sends no mail. Return None for any other item, or if the mail has no reply address.
    """
    if item.kind == ItemKind.INTERVIEW and item.interview and item.interview.is_confirmed_proposal:
        return build_acceptance_url(item, item.interview.start)
    text = _TEXT_BY_ITEM_KIND.get(item.kind)
    return _build_event_reply_url(item.event, item.application.advert.job_title, text) if text else None


def build_question_reply_url(event: ApplicationEvent) -> str | None:
    """Return the `mailto:` URL of a draft that thanks the sender of `event` without naming a job.

    Return None if the mail doesn't ask for a reply, or has no reply address.
    """
    return _build_event_reply_url(event, None, _QUESTION_TEXT) if event.record.needs_reply else None


def build_follow_up_url(application: TrackedApplication) -> str:
    """Return the URL of a draft follow-up to the latest mail with a reply address, or else to the contact.

    The draft has no recipient if there is no contact address, or if the contact's mail said not to reply.
    """
    advert = application.advert
    for event in reversed(application.history.mail_events):
        if url := _build_event_reply_url(event, advert.job_title, _FOLLOW_UP_TEXT):
            return url
    subject = f"My application for {advert.job_title}" if advert.job_title else "My application"
    # No mail has a reply address, so a contact who sent one of them has said not to reply.
    is_unmonitored = any(event.record.sender == advert.email for event in application.history.mail_events)
    return _build_mailto_url("" if is_unmonitored else advert.email or "", subject, _FOLLOW_UP_TEXT, advert, "")


def build_recruiter_reply_url(posting: Posting) -> str:
    """Return the `mailto:` URL of a draft that tells the recruiter who sent `posting` that the user is interested."""
    record = posting.record
    advert = ApplicationDetails(job_title=posting.advert.job_title, contact=record.sender_name)
    return _build_mailto_url(record.sender or "", record.subject or "", _RECRUITER_TEXT, advert, posting.key)
