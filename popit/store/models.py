"""The types of the records that are parsed from mail: jobs, applications and application events.

Where an attribute's name differs from its stored name, `field(name=...)` gives the stored one, which must not change.
"""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Self

from msgspec import Meta, Struct, field

from popit.job_terms import Clearance, Engagement, Ir35, Period, Workplace
from popit.mail.addresses import get_registered_domain
from popit.settings import Retention
from popit.text.normalization import build_company_key

MIN_FULL_ADVERT_LENGTH = 250  # A shorter description is a snippet.


class RetentionClass(StrEnum):
    """The retention setting that applies to a record and its mail."""

    JOB = "job"
    APPLICATION = "application"

    def get_cutoff(self, retention: Retention, now: datetime) -> datetime:
        """Return the time before which a record of this class has expired at `now`."""
        days = retention.job_days if self == RetentionClass.JOB else retention.application_days
        return now - timedelta(days=days)


class MailKind(StrEnum):
    """The classification of a stored mail."""

    NEW = "new"  # Not yet parsed.
    ALERT = "alert"
    SUGGESTION = "suggestion"
    APPLICATION = "application"  # A board's confirmation of an application.
    REPLY = "reply"  # Any other mail about an application.
    UNCLASSIFIED = "unclassified"
    BOOKING = "booking"
    IGNORED = "left alone"
    QUARANTINED = "set aside"  # It failed DMARC.
    FAILED = "failed"


class Record(Struct, kw_only=True):
    """The fields that every record takes from its mail."""

    subject: str | None = None
    date: str  # ISO 8601.
    mail_id: str | None = None  # The mail's fingerprint. None if another program wrote the record.

    def __post_init__(self) -> None:
        """Raise ValueError unless `date` is in ISO 8601 format."""
        datetime.fromisoformat(self.date)  # Makes decoding fail for a record with an invalid date.

    @property
    def timestamp(self) -> datetime:
        """`date` as an aware datetime. A date with no offset is in UTC."""
        parsed = datetime.fromisoformat(self.date)
        return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)

    @property
    def precedence(self) -> tuple[datetime, str]:
        """The sort key (`timestamp`, `mail_id` or ""). Of two records under one store key, the greater is kept."""
        return self.timestamp, self.mail_id or ""


# Adverts


class Pay(Struct, frozen=True):
    """A range of pay. A value that the advert does not state is None."""

    min: int | float | None
    max: int | float | None
    currency: str | None
    period: Period | None


class Rate(Struct, frozen=True):
    """Pay, with the IR35 status that it is offered at."""

    pay: Pay
    ir35: Ir35 | None


class Advert(Struct, kw_only=True):
    """The text fields of a job, followed by the attributes that `popit.parsing.attributes` extracts from them."""

    job_title: str | None = None
    company: str | None = None
    location: str | None = None
    salary: str | None = None
    work_type: str | None = None
    description: str | None = None
    job_url: str | None = None
    link_is_personal: bool = False  # True if `job_url` is a tracking link, which identifies the user.
    ref: str | None = None
    posted: str | None = None

    skills: list[str] = field(default_factory=list)
    pay: Pay | None = None
    is_pay_guessed: bool = False  # True if the advert leaves its period or its currency to be inferred.
    is_pay_pro_rata: bool = False  # True if `pay` is the full-time equivalent for a job that may have fewer hours.
    # "$", or "" for no sign, if that is all that the advert gives for the currency, and its country is unknown.
    ambiguous_currency_sign: str | None = None
    ir35: Ir35 | None = None
    other_rates: list[Rate] = field(default_factory=list)  # The second rate in "£500 outside or £650 inside".
    clearance: Clearance | None = None
    is_clearance_optional: bool = False  # True if the advert says that a candidate need hold none yet.
    workplace: Workplace | None = None
    residence_limit: str | None = None  # The areas in which a remote job's holder must live, as written.
    engagement: Engagement | None = None  # By the work type alone. Clustering hashes it.
    inferred_engagement: Engagement | None = None  # By the title, pay and description too.
    offers_sponsorship: bool | None = None  # Of a visa.

    @property
    def rates(self) -> list[tuple[Pay | None, Ir35 | None]]:
        """The pay and IR35 status of the main rate, followed by those of `other_rates`."""
        return [(self.pay, self.ir35), *((rate.pay, rate.ir35) for rate in self.other_rates)]

    @property
    def public_url(self) -> str | None:
        """`job_url`, or None if it identifies the user."""
        return None if self.link_is_personal else self.job_url

    @property
    def is_snippet(self) -> bool:
        """True if the description is missing, or has fewer than `MIN_FULL_ADVERT_LENGTH` characters."""
        return len(self.description or "") < MIN_FULL_ADVERT_LENGTH


class ApplicationDetails(Advert, kw_only=True):
    """An advert, with the details of the user's application for it."""

    application_id: str | None = None
    contact: str | None = None
    telephone: str | None = None
    email: str | None = None
    cv_file: str | None = None


class MinHashSignature(Struct, array_like=True):
    """The hashes of a description, from `popit.parsing.minhash`."""

    text_hash: int  # Of the whole normalised text.
    min_hashes: list[int]  # The smallest hashes of its shingles.


class ModelAnswer(Struct, kw_only=True):
    """The language model's assessment of one job."""

    reason: str
    matches: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    score: Annotated[int, Meta(ge=0, le=10)]


# The jobs and applications stores


class AdvertRecord(Record, kw_only=True):
    """The fields that job and application records share."""

    job_type: MailKind | None = None
    source: str | None = None  # None until a record that another program wrote has been completed.
    signature: MinHashSignature | None = field(default=None, name="sketch")
    scored_job: str | None = None  # A `ModelAnswer`, as JSON.
    score: int | None = None
    score_reason: str | None = None
    scored_by: str | None = None  # The model's name.


class AttachmentTarget(Struct):
    """The posting that a pasted advert is attached to: its key, and its short fields."""

    key: str
    advert: Advert


class JobRecord(AdvertRecord, kw_only=True):
    """One posting of a job. An `UnclassifiedRecord` in the same store is decoded as this, with no `parsed_job`."""

    parsed_job: Advert | None = None
    sender: str | None = None  # A recruiter's address.
    sender_name: str | None = None  # Their display name.
    attached_to: str | None = None  # For a pasted advert, the key of the posting whose whole text it is.
    # True if the sender is not a known board, and matches none of the user's routes.
    is_from_untrusted_sender: bool = field(default=False, name="from_a_stranger")
    has_private_text: bool = False  # True if the description may include personal text, as in a forwarded mail.

    fit: float | None = None  # Similarity to the CV, from 0 to 1.
    estimate: int | None = None  # `fit`, from 0 to 10.
    nearest_cv_part: str | None = field(default=None, name="nearest_part")
    shared_skills: list[str] = field(default_factory=list)  # Those that the CV also has.
    is_far_below_cv: bool = False  # True if the title's seniority is at least two levels below the CV's.
    fit_input_digest: str | None = field(default=None, name="fit_for")  # Of the CV and method that gave `fit`.
    feedback_score: float = field(default=0, name="pull")  # From the user's marks on similar jobs, from -1 to 1.
    feedback_reason: str | None = field(default=None, name="pulled_by")
    profile_id: str | None = field(default=None, name="scored_for")  # The profile that `score` was given for.
    outdated: bool = False  # True if that is not the current profile.


class ApplicationRecord(AdvertRecord, kw_only=True):
    """A board's confirmation of an application."""

    parsed_application: ApplicationDetails = field(default_factory=ApplicationDetails)
    # The job's description, if it is much longer than the confirmation's.
    full_description: str | None = field(default=None, name="fuller_advert")


class UnclassifiedRecord(Record, kw_only=True):
    """Job mail that has no job. The specification marks it with an empty `unclassified` object."""

    source: str | None = None
    unclassified: dict[str, str] = field(default_factory=dict)


# The attributes that later stages compute. Parsing a mail again preserves them.
COMPUTED_FIELDS = (
    *("scored_job", "score", "score_reason", "scored_by", "profile_id", "outdated"),
    *("fit", "estimate", "nearest_cv_part", "shared_skills", "is_far_below_cv", "fit_input_digest"),
    *("feedback_score", "feedback_reason", "full_description"),
)


# The events store


class EventKind(StrEnum):
    """What has happened to an application."""

    APPLIED = "applied"
    UPDATE = "update"
    INTERVIEW = "interview"
    OFFER = "offer"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"  # Set only by the user.


class Meeting(Struct, kw_only=True, omit_defaults=True):
    """A VEVENT in a mail's calendar part. A naive time is in the user's time zone."""

    uid: str
    sequence: int = 0
    start: datetime | None = None
    end: datetime | None = None
    location: str | None = field(default=None, name="place")
    is_cancelled: bool = False
    organizer: str = ""  # A lower-case address.
    # For a series, the start of every occurrence. `start` and `end` are those of its first, which may be excluded.
    series_starts: list[datetime] | None = None
    # True if this revises one occurrence of a series: the one that was to start at `recurrence_id`, if that is known.
    is_override: bool = False
    recurrence_id: datetime | None = None
    applies_to_later_occurrences: bool = False  # RANGE=THISANDFUTURE


class EventRecord(Record, kw_only=True, omit_defaults=True):
    """What one mail reports about an application."""

    kind: EventKind
    advert: ApplicationDetails  # The fields that the mail gives.
    signature: MinHashSignature | None = field(default=None, name="sketch")
    # If False, the event counts only if it matches a known application.
    is_unambiguous: bool = field(default=True, name="is_plain")
    # If False, only its thread or its sender relates it to an application: its text is about something else.
    is_probable: bool = True
    is_vacancy: bool = False  # True if it pitches a job. Only its thread can relate it to an application.
    is_uncertain: bool = False  # True for an UPDATE whose kind the classifier could not decide.
    needs_reply: bool = False
    changes_interview: bool = False  # True if its text moves or cancels an interview.
    source: str | None = None  # The board that sent it.
    sender: str = ""
    sender_key: str = ""  # The company key that the sender's address gives.
    opening: str = ""  # The start of the mail's text.
    thread: list[str] = field(default_factory=list)  # The Message-IDs in In-Reply-To and References.
    reference_codes: list[str] = field(default_factory=list, name="codes")
    reply_to: str = ""  # The address for a reply. It is empty if a reply would not be read.
    # The interview times in its text. They are as written, and so naive.
    proposed_times: list[datetime] = field(default_factory=list)
    proposed_zone: str | None = None  # The time zone that its text names, as written, such as "PST".
    meeting_url: str | None = None  # Of a video call or a booking page.
    meetings: list[Meeting] = field(default_factory=list)
    calendar_problem: str | None = None  # Why some or all of its calendar part was not used.

    @classmethod
    def from_confirmation(cls, record: ApplicationRecord) -> Self:
        """Return the APPLIED event that the confirmation `record` implies."""
        contact_domain = get_registered_domain(record.parsed_application.email or "")
        return cls(
            subject=record.subject,
            date=record.date,
            mail_id=record.mail_id,
            kind=EventKind.APPLIED,
            advert=record.parsed_application,
            signature=record.signature,
            source=record.source,
            sender_key=build_company_key(contact_domain.partition(".")[0]),
        )
