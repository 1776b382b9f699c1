"""Classification of a job as a contract or as permanent."""

import re

from popit.job_terms import Engagement, Ir35, Period
from popit.store.models import Advert

_CONTRACT_WORK_TYPE = re.compile(r"contract|temp|freelance|interim|fixed.term")
_FIXED_TERM = (
    r"(?:fixed|limited)[ -]term|ftc|interim|temp|temporary|locum|freelance|secondment"
    r"|(?:maternity|paternity|parental)(?: leave)? cover"
    r"|seasonal|per diem|casual|\d+[ -]?(?:months?|weeks?)(?= contract| assignment| initial)"
)
# In a title, "contract" may be the occupation: "Contract Manager".
_TITLE_CONTRACT = re.compile(rf"\b(?:{_FIXED_TERM}|contractor|\d+[ -]months?|contract(?! ?[a-z]))\b")
_ANY_CONTRACT_WORD = re.compile(rf"\b(?:{_FIXED_TERM}|contract|contractor)\b")
_PERMANENT = re.compile(r"\bperm(?:anent)?\b|\bto[ -]hire\b")
_STATED_CONTRACT = re.compile(r"\bfixed[ -]term|\bftc\b|\b\d+[ -]?(?:month|week)s? (?:\w+ )?(?:contract|assignment)")
_STATED_PERMANENT = re.compile(r"\bpermanent,? (?:full[ -]time )?(?:role|position|post|contract|opportunity|basis)")


def parse_engagement(work_type: str, ir35_status: Ir35 | None) -> Engagement | None:
    """Return CONTRACT or PERMANENT, whichever the lower-case `work_type` names, or None if it names both.

    Temporary, freelance, interim and fixed-term work is a contract. If `work_type` names neither, return CONTRACT if
    there is an `ir35_status`, or else None.
    """
    is_contract = bool(_CONTRACT_WORK_TYPE.search(work_type))
    is_permanent = "perm" in work_type
    if is_contract and is_permanent:
        return None
    if is_permanent:
        return Engagement.PERMANENT
    if is_contract or ir35_status:
        return Engagement.CONTRACT
    return None


def infer_engagement(advert: Advert) -> Engagement | None:
    """Return the engagement that the work type, title or salary field of `advert` states, or else its description.

    An `advert.engagement` of CONTRACT counts as stated. If none is stated, a day rate is a contract, and an annual
    salary with no word of a contract is permanent, unless the pay was guessed. Return None if the evidence conflicts,
    or there is none.
    """
    heading = f"{advert.job_title or ''}|{advert.salary or ''}|{advert.work_type or ''}".lower()
    is_contract = advert.engagement == Engagement.CONTRACT or bool(_TITLE_CONTRACT.search(heading))
    is_permanent = bool(_PERMANENT.search(heading))
    description = "" if is_contract or is_permanent else (advert.description or "").lower()
    is_contract |= bool(_STATED_CONTRACT.search(description))
    is_permanent |= bool(_STATED_PERMANENT.search(description))
    if not (is_contract or is_permanent) and advert.pay and not advert.is_pay_guessed:
        is_contract = advert.pay.period == Period.DAY
        is_permanent = advert.pay.period == Period.YEAR and not _ANY_CONTRACT_WORD.search(f"{heading} {description}")
    if is_contract == is_permanent:
        return None
    return Engagement.CONTRACT if is_contract else Engagement.PERMANENT
