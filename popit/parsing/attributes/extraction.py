"""Derivation of an advert's pay, IR35 status, engagement, clearance, sponsorship, workplace and skills."""

import logging

from popit.errors import MailParseError
from popit.job_terms import Workplace
from popit.parsing.attributes import (
    amounts,
    clearance,
    engagement,
    ir35,
    pay,
    residence,
    skills,
    sponsorship,
    workplace,
)
from popit.parsing.attributes.decision import Decision
from popit.store.models import Advert

logger = logging.getLogger(__name__)

_MAX_DESCRIPTION_LENGTH = 100_000


def extract_attributes[A: Advert](advert: A) -> A:
    """Set the attributes of `advert` from its text fields, in place, log the evidence for them, and return `advert`.

    It overwrites `pay`, `other_rates`, `ir35`, `engagement`, `clearance`, `workplace`, `skills`, `offers_sponsorship`,
    `residence_limit` (None unless remote) and the fields that qualify them. An existing `workplace` counts as the
    board's evidence. Pay comes from the salary field, or else the title, or else the description.
    """
    title = _normalize_field(advert.job_title)
    location = _normalize_field(advert.location)
    salary = _normalize_field(advert.salary)
    work_type = _normalize_field(advert.work_type)
    description = _normalize_field(advert.description)

    locale = amounts.infer_locale(location, advert.job_url)
    offers_by_passage = [
        pay.parse_salary_field(salary, locale),
        *pay.iter_prose_offers(title, locale, is_title=True),
        *pay.iter_prose_offers(description, locale),
    ]
    ir35_decision = ir35.parse_ir35_status(
        {
            "salary field": salary,
            "title": title,
            "work type or location": f"{work_type}\n{location}",
            "description": description,
        }
    )
    advert_status = ir35_decision.value
    rates = pay.select_rates(offers_by_passage, advert_status)
    advert.pay, advert.ir35 = (rates[0].pay, rates[0].ir35) if rates else (None, advert_status)
    advert.other_rates = rates[1:]
    if offer := pay.get_primary_offer(offers_by_passage):
        sign = offer.amount.sign or locale.find_first_currency(salary) or ""
        advert.is_pay_guessed = pay.is_guessed(offer)
        advert.ambiguous_currency_sign = sign if sign in ("", "$") and not any(locale) else None
    advert.engagement = engagement.parse_engagement(work_type, advert.ir35 or advert_status)
    advert.inferred_engagement = engagement.infer_engagement(advert)
    advert.is_pay_pro_rata = pay.is_pro_rata(advert)

    whole_text = f"{title}\n{salary}\n{description}"
    clearance_decision = clearance.parse_clearance(whole_text)
    advert.clearance = clearance_decision.value
    advert.is_clearance_optional = clearance.is_optional(whole_text, clearance_decision)
    sponsorship_decision = sponsorship.parse_sponsorship(whole_text)
    advert.offers_sponsorship = sponsorship_decision.value
    heading = f"{title}\n{location}\n{salary}\n{work_type}"
    workplace_decision = workplace.parse_workplace(heading, description, advert.workplace)
    advert.workplace = workplace_decision.value
    advert.residence_limit = residence.find_residence_limit(advert) if advert.workplace == Workplace.REMOTE else None
    advert.skills = skills.find_skills(f"{advert.job_title or ''}\n{advert.description or ''}")

    if logger.isEnabledFor(logging.DEBUG):
        if advert.ir35 != advert_status:
            ir35_decision = Decision(advert.ir35, "status next to the primary rate, which has alternatives")
        logger.debug("%.60r: pay %s", advert.job_title, pay.describe_offer(offer) if offer else Decision(None))
        logger.debug("engagement %s, from the work type %.40r or else IR35", advert.engagement, advert.work_type)
        logger.debug("IR35 %s; clearance %s; workplace %s", ir35_decision, clearance_decision, workplace_decision)
        logger.debug("sponsorship %s", sponsorship_decision)
    return advert


def extract_attributes_within_limit[A: Advert](advert: A) -> A:
    """Return `extract_attributes(advert)`, or raise `MailParseError` if the description exceeds the length limit."""
    if len(advert.description or "") > _MAX_DESCRIPTION_LENGTH:
        raise MailParseError(f"an advert's description exceeds the limit of {_MAX_DESCRIPTION_LENGTH:,} characters")
    return extract_attributes(advert)


def _normalize_field(text: str | None) -> str:
    """Return `text` in lower case and without U+FFFD, which often replaces a currency sign that was undecodable."""
    return (text or "").lower().replace("\N{REPLACEMENT CHARACTER}", "")
