"""The profile: the CV, preferences and model that jobs are scored for."""

from hashlib import sha256
from typing import NamedTuple

from popit.parsing.attributes import skills
from popit.ranking import cv, redaction
from popit.settings import Scoring
from popit.text.cleaning import redact_contact_details

NO_CV_MESSAGE = "No CV is set, so no job is scored", "Set `scoring.cv`"
_DIGEST_LENGTH = 24


class Profile(NamedTuple):
    """The inputs, other than the advert, that determine a score."""

    model: str
    cv: str  # For the digests and the local fit. Only the usual forms of personal details are redacted.
    unredacted_cv: str  # The input of `request_redaction`.
    preferences: str  # Without contact details.
    skills: frozenset[str]
    # Two profiles are the same if they share either digest. The first covers the CV's text, so saving the file again
    # keeps the scores. The second covers the file's checksum, so a change to text extraction keeps them too.
    digests: tuple[str, str]


def compute_digest(text: str) -> str:
    """Return the truncated SHA-256 of `text`. Cached scores are keyed by it, so keep the result byte-identical."""
    return sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def build_profile(document: cv.CvDocument, scoring: Scoring) -> Profile:
    """Return the profile for the CV `document` and the model and preferences in `scoring`.

    Its `cv` and `preferences` have contact details redacted, and `cv` also the address, date of birth and NI number.
    """
    redacted_cv = redaction.redact_personal_details(redact_contact_details(document.text))
    preferences = redact_contact_details(scoring.preferences)
    # Keep the digests' inputs byte-identical: a change makes users pay to score every job again.
    settings_text = f"{scoring.model}\n{preferences}"
    text_digest = compute_digest(f"{redacted_cv}\n{settings_text}")
    file_digest = compute_digest(f"{document.checksum}\n{settings_text}")
    return Profile(
        model=scoring.model,
        cv=redacted_cv,
        unredacted_cv=document.text,
        preferences=preferences,
        skills=frozenset(skills.find_skills(document.text)),
        digests=(text_digest, file_digest),
    )


def load_profile(scoring: Scoring) -> Profile | None:
    """Read the CV at `scoring.cv` and return its profile, or return None if that setting is empty.

    Raise PopitError if the file can't be opened, is too large or has no usable text.
    """
    return build_profile(cv.read_cv(scoring.cv), scoring) if scoring.cv else None
