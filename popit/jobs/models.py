"""Listings, which are the postings and applications in the job catalog.

A posting is one advert for a job, as one mail gave it.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from types import MappingProxyType

import msgspec
from msgspec.structs import replace

from popit.errors import JSON_DECODE_ERRORS
from popit.jobs import rank
from popit.jobs.application_history import ApplicationHistory
from popit.jobs.verdicts import Verdicts
from popit.parsing.attributes.pay_units import to_day_rate
from popit.settings import RECRUITER_SOURCE
from popit.store.models import Advert, ApplicationDetails, ApplicationRecord, JobRecord, ModelAnswer, Pay

_MIN_CLOSE_ESTIMATE = 5  # From this estimate, the page describes a job as close to the CV.

ESTIMATE_SCORER = "estimate"  # The value of `scored_by`, instead of a model's name, for an estimated score.
_SHORT_HASH_BYTE_COUNT = 6


def compute_short_hash(*parts: object) -> str:
    """Return a BLAKE2b hash of the string forms of `parts`, as 12 hex digits. Stored ids depend on the exact result."""
    data = "\n".join(map(str, parts)).encode(errors="replace")
    return blake2b(data, digest_size=_SHORT_HASH_BYTE_COUNT).hexdigest()


def matches_key(argument: str, key: str) -> bool:
    """Return True if `argument` is `key`, with or without a Message-ID's angle brackets, which a shell needs quoted."""
    return argument in (key, key.replace("<", "").replace(">", ""))


@dataclass(eq=False)
class Listing[R: (JobRecord, ApplicationRecord), A: Advert]:
    """The base class of postings and applications: a stored record, with its advert and its score."""

    key: str
    record: R
    advert: A
    timestamp: datetime
    exclusion_rule: str | None = None  # The entry of `scoring.exclude` that the advert matches.

    def __str__(self) -> str:
        """Return the title, company and key, for the log."""
        return f"{self.advert.job_title!r:.80} at {self.advert.company!r:.80} ({self.key!r})"

    @property
    def link_key(self) -> str:
        """The advert's URL, or else the record's key, for recognising the same advert in several mails.

        A URL with `link_is_personal` is a tracking link, so it may differ from mail to mail.
        """
        return self.advert.job_url or self.key

    def has_key(self, argument: str) -> bool:
        """Return True if `argument` is this listing's key, with or without angle brackets."""
        return matches_key(argument, self.key)

    @property
    def score(self) -> int | None:
        """The language model's score, if there is one."""
        return self.record.score

    @property
    def is_estimated(self) -> bool:
        """True if `score` is an estimate from the similarity to the CV, and not the language model's."""
        return self.record.score is None and self.score is not None

    @property
    def scored_by(self) -> str | None:
        """The scoring model's name ("model" if unknown), `ESTIMATE_SCORER` for an estimate, or None without a score."""
        if self.record.score is not None:
            return self.record.scored_by or "model"
        return ESTIMATE_SCORER if self.is_estimated else None

    @property
    def answer(self) -> ModelAnswer | None:
        """The language model's answer, or None if it is absent or, as in another program's record, not decodable."""
        with suppress(*JSON_DECODE_ERRORS):
            return msgspec.json.decode(self.record.scored_job or "", type=ModelAnswer)
        return None

    @property
    def reason(self) -> str | None:
        """The language model's explanation of `score`."""
        return self.record.score_reason

    @property
    def matches_and_gaps(self) -> tuple[list[str], list[str]]:
        """The requirements that the CV meets, and those that it does not, according to the language model."""
        answer = self.answer
        return (answer.matches, answer.gaps) if answer else ([], [])

    @property
    def description(self) -> str | None:
        return self.advert.description


class Posting(Listing[JobRecord, Advert]):
    """One advert for a job, from one mail. Until the language model has scored it, its estimate is its score."""

    is_trusted = True  # False if its sender is untrusted, until the user stars one of that sender's jobs.
    verdicts: Verdicts = MappingProxyType({})
    is_ruled_out = False  # True if its job is: see `Job.is_ruled_out`.

    @property
    def is_from_recruiter(self) -> bool:
        """True if the job came in a recruiter's own mail, and not in an alert or a pasted advert."""
        return self.record.source == RECRUITER_SOURCE

    @property
    def may_send_to_model(self) -> bool:
        """True if the advert may be sent to the language model for scoring.

        It may not if it matches `scoring.exclude`, its job breaks a requirement, the user has dismissed its company, or
        it is from a recruiter's mail that no `route` setting matches.
        """
        is_unrouted_personal_mail = self.is_from_recruiter and self.record.is_from_untrusted_sender
        return not (self.exclusion_rule or self.is_ruled_out or is_unrouted_personal_mail)

    @property
    def score(self) -> int | None:
        """The language model's score, or else the estimate."""
        return self.record.estimate if self.record.score is None else self.record.score

    @property
    def matches_and_gaps(self) -> tuple[list[str], list[str]]:
        """The model's matches and gaps or, for an estimate, the advert's skills that the CV has and lacks."""
        if not self.is_estimated:
            return super().matches_and_gaps
        shared_skills = self.record.shared_skills
        return shared_skills, [skill for skill in self.advert.skills if skill not in shared_skills]

    @property
    def reason(self) -> str | None:
        """The model's explanation or, for an estimate, a sentence that names the most similar part of the CV."""
        if not self.is_estimated:
            return super().reason
        cv_part = self.record.nearest_cv_part
        if (self.score or 0) >= _MIN_CLOSE_ESTIMATE:
            return cv_part and f"Close to “{cv_part}” in your CV or roles."
        return cv_part and f"Not close to your CV. The nearest part is “{cv_part}”."

    @property
    def feedback_explanation(self) -> str | None:
        """A sentence that names the marked job whose similarity moved this one up or down.

        It is None if the change in rank is negligible, or the advert matches `scoring.exclude`.
        """
        feedback_score = self.record.feedback_score
        if not rank.has_feedback(self.record) or self.exclusion_rule:
            return None
        return f"Moved {'up' if feedback_score > 0 else 'down'} for being like {self.record.feedback_reason}."


@dataclass(eq=False, kw_only=True)
class TrackedApplication(Listing[ApplicationRecord, ApplicationDetails]):
    """An application that the user made, with its history."""

    history: ApplicationHistory
    job_ids: list[str]  # Of the job that it has been linked to, from the archive.

    @property
    def description(self) -> str | None:
        """The full description from the linked job, or else the one in the application's mail."""
        return self.record.full_description or self.advert.description


def get_date_sort_key(listing: Posting | TrackedApplication) -> tuple[datetime, str]:
    """Return a key that sorts listings oldest first, with ties broken by the key of `listing`."""
    return listing.timestamp, listing.key


def get_max_day_rate(offered_pay: Pay | None, currency: str) -> float | None:
    """Return the upper bound of `offered_pay`, or else its lower bound, as a day rate.

    Return None if it lacks an amount or a period, or is not in `currency`, because there are no exchange rates.
    """
    return to_day_rate(offered_pay) if offered_pay and offered_pay.currency == currency else None


def get_midpoint_day_rate(offered_pay: Pay | None, currency: str) -> float | None:
    """Return the midpoint of `offered_pay`, or its only bound, as a day rate, or None as `get_max_day_rate` does.

    Offers are ordered by this, so that a flat £650 is better than £400 to £660.
    """
    if offered_pay and offered_pay.min and offered_pay.max:
        offered_pay = replace(offered_pay, max=(offered_pay.min + offered_pay.max) / 2)
    return get_max_day_rate(offered_pay, currency)
