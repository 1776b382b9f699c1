"""The `Mail` class: lenient parsing of a raw message's headers, and lazy parsing of its body within size limits."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from email import message_from_bytes
from email.message import Message
from email.parser import HeaderParser
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from typing import TypedDict

from popit.errors import MailParseError
from popit.mail import addresses, fingerprint
from popit.settings import Route
from popit.text import cleaning

PASTED_SENDER = "added@popit3.invalid"
ATTACHMENT_HEADER = "X-PopIt3-Job"  # In a pasted advert: its `AttachmentTarget`, as MessagePack in base64.

MAX_TEXT_BYTES = 2 * 1024 * 1024
_MAX_MAIL_BYTES = 64 * 1024 * 1024
_MAX_LINE_COUNT = 1_000_000
_MAX_PART_COUNT = 150  # This also bounds the nesting depth of MIME parts.
_MAX_PART_MARKER_COUNT = 2 * _MAX_PART_COUNT
_MAX_HEADER_LENGTH = 8000
_MAX_THREAD_ID_COUNT = 20
_SYNTHETIC_ID_LENGTH = 32

_MAX_DATE_DRIFT = timedelta(days=2)
_PLAUSIBLE_YEARS = range(1970, 3000)
_EPOCH = datetime.fromtimestamp(0, UTC)
_BRITISH_SUMMER_TIME = timezone(timedelta(hours=1))  # `email.utils` does not recognise "BST".

# A line that starts with "Content-Type:" or "--boundary". A MIME part has one of each.
_PART_MARKER = re.compile(rb"\n(?:[Cc](?i:ontent-type:)|--++=?[^\s=-])")
# "= " at the end of a quoted-printable line. RFC 2045 allows the padding, but the standard library's decoder does not.
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++(?=\r?\n)")
_MESSAGE_ID = re.compile(r"<[^<>\s]+>")
# "Fwd: ", "[External] FW: "
_FORWARD_PREFIX = re.compile(r"^(?:\[[\w ]{1,20}\]:?\s*)*(?:fwd?|wg|tr):", re.I)
_AUTOMATED_SENDER = re.compile(
    r"no.?reply|do.?not.?reply|alert|notif|newsletter|^(?:jobs?|news|mailer|updates?|digest)$"
)
_ATTACHMENT_TYPE = re.compile(rb"\n[Cc]ontent-[Tt]ype:\s*(?:image|audio|video|application)/")
# Each starts with a literal, which is searched for several times faster than an alternation.
_ATTACHED_MAIL_MARKERS = tuple(map(re.compile, (rb"/rfc822", rb"/RFC822", rb"\.eml\b", rb"\.EML\b")))
_CALENDAR_MARKERS = (b"/calendar", b"/Calendar", b".ics", b"/ics")
_STYLE_ATTRIBUTE = re.compile(r'style="[^"]*"')  # Most of a newsletter's bytes.
_SUBJECT_PREFIXES = re.compile(r"^(?:(?:fwd?|wg|tr):\s*|\[[\w ]{1,20}\]:?\s*)+", re.I)


class RecordOrigin(TypedDict):
    """The fields in which a record identifies the mail that it was parsed from."""

    subject: str | None
    date: str
    mail_id: str


class Mail:
    """One email message. Access to its body raises `MailParseError` if it exceeds a limit or cannot be decoded."""

    def __init__(self, raw_bytes: bytes, first_seen: datetime = _EPOCH) -> None:
        """Parse the headers of `raw_bytes`. The body is parsed, and the size limits are checked, on its first use.

        `first_seen` is the mail's date if the headers have no valid one.
        """
        self.raw_bytes, self._first_seen = raw_bytes, first_seen
        self._header_block = fingerprint.get_header_block(raw_bytes)
        # Why a body part was skipped in favour of another. Parsing the body appends to it.
        self.skipped_part_errors: list[MailParseError] = []
        self._headers = HeaderParser().parsestr(self._header_block.decode(errors="replace"))

    def get_header(self, name: str) -> str:
        """Return the undecoded value of the first header called `name`, truncated and on one line, or "" if none."""
        return cleaning.clean_line(self._headers.get(name, "")[:_MAX_HEADER_LENGTH])

    def get_headers(self, name: str) -> list[str]:
        """Return the undecoded value of every header called `name`, topmost first, each truncated and on one line."""
        return [cleaning.clean_line(value[:_MAX_HEADER_LENGTH]) for value in self._headers.get_all(name, [])]

    @property
    def header_names(self) -> list[str]:
        """The lower-case name of every header, topmost first."""
        return [name.lower() for name in self._headers]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the Message-ID, Date, From, To, Subject and Received headers. Records store it as `mail_id`."""
        return fingerprint.compute_fingerprint(self.raw_bytes)

    @cached_property
    def message_id(self) -> str:
        """The Message-ID header, or a synthetic ID from the mail's digest if there is none."""
        if message_id := self.get_header("message-id"):
            return message_id
        digest = fingerprint.build_content_key(fingerprint.normalize_line_endings(self.raw_bytes)).removeprefix(
            "sha256:"
        )
        return f"<{digest[:_SYNTHETIC_ID_LENGTH]}@popit3.invalid>"

    @cached_property
    def subject(self) -> str:
        """The decoded Subject header."""
        return _decode_header(self.get_header("subject"))

    @property
    def base_subject(self) -> str:
        """The subject without the prefixes that forwarding and mail filters add, such as "Fwd:" and "[External]"."""
        return _SUBJECT_PREFIXES.sub("", self.subject)

    @cached_property
    def sender(self) -> str:
        """The lower-case address in the From header, or "" if it is missing or ambiguous."""
        return addresses.parse_sender(self.get_header("from"))

    @cached_property
    def sender_name(self) -> str:
        """The decoded display name in the From header, or "" if the header has no "<"."""
        return _decode_header(self.get_header("from").rpartition("<")[0]).strip('" ')

    @property
    def sender_domain(self) -> str:
        """The registered domain of the sender, or "unknown"."""
        return addresses.get_registered_domain(self.sender) or "unknown"

    @cached_property
    def recipients(self) -> list[str]:
        """The lower-case addresses in all To headers."""
        return addresses.parse_recipients(",".join(self._headers.get_all("to", [])))

    @property
    def reply_address(self) -> str:
        """The address in Reply-To, or else the sender's. It is "" if that is an automated address."""
        address = addresses.parse_sender(self.get_header("reply-to")) or self.sender
        return "" if _AUTOMATED_SENDER.search(address.partition("@")[0]) else address

    @property
    def thread_ids(self) -> list[str]:
        """The first `_MAX_THREAD_ID_COUNT` Message-IDs in In-Reply-To and References."""
        text = f"{self.get_header('in-reply-to')} {self.get_header('references')}"
        return list(dict.fromkeys(_MESSAGE_ID.findall(text)))[:_MAX_THREAD_ID_COUNT]

    @property
    def recipient_name(self) -> str:
        """The decoded To header up to its first "<", normally a display name. It is the whole header if it has none."""
        return _decode_header(self.get_header("to").partition("<")[0]).strip('" ')

    @property
    def is_automated(self) -> bool:
        """True if the sender's local part or display name indicates a program, as "noreply" and "alerts" do."""
        local_part = self.sender.partition("@")[0]
        return bool(_AUTOMATED_SENDER.search(local_part) or _AUTOMATED_SENDER.search(self.sender_name.lower()))

    @property
    def is_from_person(self) -> bool:
        """True if the sender is not automated, and either has a personal address or posts to a discussion list.

        An address is personal if the display name has two words, neither of which is in the domain, and the local part
        has the first as a word or ends in the second.
        """
        local_part, _, domain = self.sender.partition("@")
        names = cleaning.strip_accents(self.sender_name).lower().split()
        has_personal_name = len(names) == 2 and all(name.isalpha() and name not in domain for name in names)
        has_personal_address = has_personal_name and (
            names[0] in re.split(r"[._-]", local_part) or local_part.endswith(names[1])
        )
        is_discussion_list = self.get_header("list-id") and (
            "mailto:" in self.get_header("list-post") or self.subject.startswith("[")
        )
        return bool(has_personal_address or is_discussion_list) and not self.is_automated

    @property
    def is_bulk(self) -> bool:
        """True if the mail has a list or bulk header, has an automated sender, or contains "unsubscribe".

        The last check parses the body, which may raise `MailParseError`.
        """
        has_bulk_header = (
            self.get_header("list-unsubscribe") or self.get_header("list-id") or self.get_header("precedence") == "bulk"
        )
        return bool(has_bulk_header or self.is_automated or self.contains_any_word(("unsubscribe",)))

    @property
    def is_pasted(self) -> bool:
        """True if `popit3 add` created the mail: it is from `PASTED_SENDER`, and has no Received header."""
        return self.sender == PASTED_SENDER and not self.get_header("received")

    @property
    def has_forwarding_marker(self) -> bool:
        """True if the subject has a prefix such as "Fwd:", or the text contains "forwarded message".

        The second check parses the body, which may raise `MailParseError`.
        """
        return bool(_FORWARD_PREFIX.search(self.subject) or self.contains_any_word(("forwarded message",)))

    @property
    def template_name(self) -> str:
        """The values of the headers whose names end in "-Template", joined by spaces, or "" if there are none."""
        return " ".join(self.get_header(name) for name in self.header_names if name.endswith("-template"))

    def is_note_to_self(self, user_address: str) -> bool:
        """Return True if the sender is in To, and is the user: either `user_address` or an address in Delivered-To.

        Being in To is not enough, because other senders put their own address there when the recipients are in Bcc.
        """
        user_addresses = (user_address.lower(), *addresses.parse_recipients(self.get_header("delivered-to")))
        return self.sender in self.recipients and self.sender in user_addresses

    def is_from(self, patterns: Iterable[str]) -> bool:
        """Return True if the sender matches any of the wildcard `patterns`."""
        return any(_matches_address_pattern(self.sender, pattern) for pattern in patterns)

    def matches_route(self, route: Route) -> bool:
        """Return True if the sender matches `route.sender` and a recipient matches `route.to`, where these are set."""
        if route.sender and not _matches_address_pattern(self.sender, route.sender):
            return False
        return not route.to or any(_matches_address_pattern(recipient, route.to) for recipient in self.recipients)

    @cached_property
    def sent_at(self) -> datetime | None:
        """The time in Date, or in the topmost Received if Date is invalid or differs by over `_MAX_DATE_DRIFT`.

        It is in UTC, or None if neither header has a valid date.
        """
        header_time = _parse_date(self.get_header("date"))
        received_time = _parse_date(self.get_header("received").rpartition(";")[2])
        if header_time and received_time and abs(header_time - received_time) > _MAX_DATE_DRIFT:
            return received_time
        return header_time or received_time

    @property
    def date(self) -> datetime:
        """`sent_at`, or the time at which the mail was first seen if that is None."""
        return self.sent_at or self._first_seen

    @property
    def local_date(self) -> datetime:
        """`date` in the time zone of the Date header, or else UTC. The sender's "tomorrow" is meant in that zone."""
        with suppress(ValueError, TypeError, OverflowError):
            return self.date.astimezone(parsedate_to_datetime(self.get_header("date")).tzinfo or UTC)
        return self.date

    @property
    def origin(self) -> RecordOrigin:
        """The `subject`, ISO `date` and `mail_id` that identify this mail in each record parsed from it."""
        return {"subject": self.subject or None, "date": self.date.isoformat(), "mail_id": self.fingerprint}

    @property
    def html(self) -> str:
        """The longest inline text/html part, or ""."""
        return self._body_by_content_type.get("text/html", "")

    @property
    def plain_text(self) -> str:
        """The longest inline text/plain part, or ""."""
        return self._body_by_content_type.get("text/plain", "")

    @cached_property
    def calendar(self) -> str:
        """The first decodable iCalendar part, inline or attached, or "". Parsing may raise `MailParseError`."""
        if not any(marker in self.raw_bytes for marker in _CALENDAR_MARKERS):
            return ""
        for part in self._parts:
            is_calendar = _has_extension(part, ".ics") or part.get_content_type() in (
                "text/calendar",
                "application/ics",
            )
            if is_calendar and not part.is_multipart():
                with suppress(MailParseError):
                    return _decode_text_part(part)
        return ""

    def extract_attached_mails(self) -> list["Mail"]:
        """Return the mails attached as message/rfc822 parts or .eml files. They share `skipped_part_errors` with this.

        A bounce (multipart/report) has none, because its attachment is the user's outgoing mail. Raise `MailParseError`
        if this mail exceeds a limit.
        """
        if self._parts[0].get_content_type() == "multipart/report":
            return []
        raw_mails = []
        for part in self._parts:
            if part.get_content_type() == "message/rfc822" and isinstance(message := part.get_payload(0), Message):
                raw_mails.append(message.as_bytes(policy=message.policy.clone(max_line_length=None)))
            elif _has_extension(part, ".eml") and isinstance(content := part.get_payload(decode=True), bytes):
                raw_mails.append(content)
        attached_mails = [Mail(raw_mail, self.date) for raw_mail in raw_mails]
        for attached_mail in attached_mails:
            attached_mail.skipped_part_errors = self.skipped_part_errors
        return attached_mails

    def contains_any_word(self, words: Iterable[str]) -> bool:
        """Return True if any of the lower-case `words` is a substring of the subject or a body, ignoring case.

        The bodies include HTML markup other than inline styles, and the text of attached mails. Raise `MailParseError`
        if the mail exceeds a limit, or if it has bodies and none can be decoded.
        """
        return any(word in self._searchable_text for word in words)

    @cached_property
    def _searchable_text(self) -> str:
        """The subject and bodies in lower case, and those of attached mails.

        Where possible, the other attachments after the bodies are not parsed.
        """
        if any(marker.search(self.raw_bytes) for marker in _ATTACHED_MAIL_MARKERS):
            attached_text = "".join(mail._searchable_text for mail in self.extract_attached_mails())
            return f"{self._format_searchable_text()} {attached_text}"
        if attachment_match := _ATTACHMENT_TYPE.search(self.raw_bytes, len(self._header_block)):
            truncated_mail = Mail(self.raw_bytes[: attachment_match.start()])
            truncated_mail.skipped_part_errors = self.skipped_part_errors
            if truncated_mail.html or truncated_mail.plain_text:
                truncated_mail.subject = self.subject
                return truncated_mail._format_searchable_text()
        return self._format_searchable_text()

    def _format_searchable_text(self) -> str:
        """Return the subject and bodies in lower case, without inline styles or the text of attached mails.

        This parses the body, which may raise `MailParseError`.
        """
        return f"{self.subject} {_STYLE_ATTRIBUTE.sub('', self.html)} {self.plain_text}".lower()

    @cached_property
    def _body_by_content_type(self) -> dict[str, str]:
        """The longest inline body of each of the types text/html and text/plain.

        An undecodable part's error is added to `skipped_part_errors`, or raised if no other part has text.
        """
        bodies: dict[str, str] = {}
        errors = []
        for part in self._parts:
            content_type = part.get_content_type()
            if content_type in ("text/html", "text/plain") and part.get_content_disposition() != "attachment":
                try:
                    bodies[content_type] = max(bodies.get(content_type, ""), _decode_text_part(part), key=len)
                except MailParseError as error:
                    errors.append(error)
        if errors and not any(bodies.values()):
            raise errors[0]
        self.skipped_part_errors += errors
        return bodies

    @cached_property
    def _parts(self) -> list[Message]:
        """The MIME parts in depth-first order, starting with the message itself, without those of attached mails."""
        self._check_limits()
        raw_mail = _PADDED_SOFT_BREAK.sub(b"=", self.raw_bytes.removeprefix(fingerprint.BOM).lstrip())
        return list(_iter_own_parts(message_from_bytes(raw_mail)))

    def _check_limits(self) -> None:
        """Raise `MailParseError` if the mail's size, header size, line count or part count exceeds its limit."""
        if len(self.raw_bytes) > _MAX_MAIL_BYTES:
            raise MailParseError("its size exceeds the limit of 64 MB")
        if len(self._header_block) > fingerprint.MAX_HEADER_BYTES:
            raise MailParseError("its header size exceeds the limit of 256 KB")
        if (
            len(self.raw_bytes) > _MAX_LINE_COUNT
            and max(self.raw_bytes.count(b"\n"), self.raw_bytes.count(b"\r")) > _MAX_LINE_COUNT
        ):
            raise MailParseError("it exceeds the limit of a million lines")
        markers = islice(_PART_MARKER.finditer(self.raw_bytes), _MAX_PART_MARKER_COUNT + 1)
        if len(list(markers)) > _MAX_PART_MARKER_COUNT:
            raise MailParseError(f"it exceeds the limit of about {_MAX_PART_COUNT} MIME parts")


def _iter_own_parts(part: Message) -> Iterator[Message]:
    """Yield `part` and its descendants. An attached mail is one part, since its text is not this mail's."""
    yield part
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for child in part.get_payload():
            assert isinstance(child, Message)
            yield from _iter_own_parts(child)


def _parse_date(value: str) -> datetime | None:
    """Return the RFC 5322 date `value` in UTC, or None if it is invalid or its year is implausible.

    A date with no recognised time zone is read as UTC, or as UTC+1 if it contains "BST".
    """
    try:
        timestamp = parsedate_to_datetime(value)
        if timestamp.year not in _PLAUSIBLE_YEARS:
            return None
        if not timestamp.tzinfo:
            timestamp = timestamp.replace(tzinfo=_BRITISH_SUMMER_TIME if "BST" in value.upper() else UTC)
        return timestamp.astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _decode_header(value: str) -> str:
    """Return the header `value` with its RFC 2047 encoded words decoded."""
    if "=?" not in value:
        return value
    from email.policy import default  # Deferred, because it is slow to import.

    return cleaning.clean_line(str(default.header_factory("subject", value)))


def _matches_address_pattern(address: str, pattern: str) -> bool:
    """Return True if the lower-case `address` matches `pattern`, whose only wildcards are `*` and `?`."""
    return fnmatchcase(address, pattern.lower().replace("[", "[[]"))


def _has_extension(part: Message, extension: str) -> bool:
    """Return True if the file name of `part` ends in the lower-case `extension`, ignoring case."""
    return (part.get_filename() or "").lower().endswith(extension)


def _decode_text_part(part: Message) -> str:
    """Return the text of `part`, after normalising its Content-Transfer-Encoding header in place.

    Raise `MailParseError` if it exceeds `MAX_TEXT_BYTES` or its charset is not a text encoding.
    """
    # The standard library does not recognise an encoding that has quotes or whitespace around it.
    if transfer_encoding := part.get("content-transfer-encoding"):
        part.replace_header("content-transfer-encoding", str(transfer_encoding).strip(' \t\r\n";'))
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    if len(content) > MAX_TEXT_BYTES:
        raise MailParseError("a text part exceeds the limit of 2 MB")
    charset = part.get_content_charset()
    try:
        # "us-ascii" is MIME's default label, so it is no evidence of the encoding.
        return cleaning.decode_text(content, None if charset == "us-ascii" else charset)
    except (LookupError, UnicodeError) as error:  # Python also has codecs that are not charsets, such as "base64".
        raise MailParseError("the charset of a text part is not a text encoding") from error
