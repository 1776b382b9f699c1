"""Redaction of the CV for a model request. No digest depends on it, so changing it costs no score."""

import re
from functools import lru_cache

from popit.ranking import contact_block, phone_numbers, redaction
from popit.text.cleaning import redact_links_and_emails

# "sam [at] home [dot] example", "sam(at)home.example"
_OBFUSCATED_EMAIL = re.compile(r"[\w.+-]{1,64} ?[\[({]at[\])}] ?[\w-]+(?:(?: ?[\[({]dot[\])}] ?|\.)[\w-]+)+", re.I)
# A British driving licence's number, which encodes the holder's date of birth.
_DRIVING_LICENCE_NUMBER = re.compile(r"\b[A-Z][A-Z9]{4} ?\d{6} ?[A-Z][A-Z9] ?\d[A-Z0-9]{2}(?: ?\d\d)?\b")


@lru_cache(maxsize=2)  # Every request of a run has the same CV.
def redact_cv(text: str) -> str:
    """Return the CV `text` with placeholders for its contact details and personal details. The name is kept.

    These include links, email addresses, phone numbers, the home address, the date of birth and identity numbers.
    """
    text = _DRIVING_LICENCE_NUMBER.sub(contact_block.DETAIL_PLACEHOLDER, _OBFUSCATED_EMAIL.sub("[email]", text))
    text = phone_numbers.redact_phone_numbers(redact_links_and_emails(text))
    return redaction.redact_personal_details(contact_block.redact_by_structure(text))
