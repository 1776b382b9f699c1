"""Selecting a job's pay from the amounts in an advert.

An advert may offer alternative rates, each with an IR35 status: "£500/day outside or £650/day inside".
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from popit.job_terms import GBP_SCALE_CURRENCIES, MIN_ANNUAL_AMOUNT, Engagement, Ir35, Period
from popit.parsing.attributes import ir35, periods
from popit.parsing.attributes.amounts import (
    Amount,
    Locale,
    find_amounts,
    get_first_clause,
    get_last_clause,
    infer_period,
    is_plausible_without_period,
    is_possible_pay,
    is_typical_pay,
)
from popit.parsing.attributes.pay_units import format_pay, to_day_rate
from popit.parsing.attributes.periods import find_first_period
from popit.store.models import Advert, Pay, Rate
from popit.text.vocabulary import PAY_TERMS

# Thresholds that decide whether an amount is pay.
_MIN_PAY_AMOUNT = 4
_MAX_ADDITION_AMOUNT = 20_000  # "+ £6k" is in addition to the pay; "+ £60k" is the pay.
_MAX_TYPICAL_SALARY = 300_000  # Exclusive.
_CALENDAR_YEARS = range(2001, 2050)
_MAX_CURRENCY_WORD_LENGTH = 3  # A short word before a number may be an unknown currency: "rm", "php".

_MAX_PAY_LINE_LENGTH = 300
# Prose is parsed only in passages around a `_PAY_KEYWORD`. In each direction, a passage ends at the first space
# beyond the minimum length, or else at the maximum length.
_MAX_PASSAGE_COUNT = 40
_MIN_KEYWORD_GAP_LENGTH = 60
_MIN_PASSAGE_BEFORE_LENGTH = 50
_MAX_PASSAGE_BEFORE_LENGTH = 100
_MIN_PASSAGE_AFTER_LENGTH = 130
_MAX_PASSAGE_AFTER_LENGTH = 180

_LOGGED_CONTEXT_LENGTH = 20

_PAY_KEYWORD = re.compile(r"[£€$₹]|gbp|eur|usd|chf|rate|salary")
_PAY_LABEL_BEFORE = re.compile(  # "rate: £500", "paying up to £500"
    r"\b(?:rates?|salary|pay|pays|paying|remuneration|compensation|base|basic)\b[^.\d]{0,25}$"
)
_FIELD_LABEL_BEFORE = re.compile(r"\b(?:(?:rate|salary)(?: is| of|:| -)|pay:) ?$")  # "salary: £90 a week"
_IR35_BEFORE = re.compile(r"(?:in|out)side ir[ :-]*$")  # "inside ir35: £500"
_IR35_AFTER = re.compile(r"[ (-]*(?:inside|outside|umbrella)")  # "£500 (inside ir35)"
_SALARY_WORDS_AFTER = re.compile(r" ?(?:\+|plus\b|base\b|basic\b|doe\b|depend)")  # "£70k + benefits", "£70k doe"
_NON_PAY_TERM = re.compile(
    r"\b(?:expenses|subsistence|allowances?|accommodation|mileage|sav(?:es?|ings?)|budgets?|revenue|turnover|worth"
    r"|deals?|targets?|prize|funding)\b"
)
_CONJUNCTION = re.compile(r"\b(?:plus|inc(?:l\w*)?|and|with)\b")

_WORD_BEFORE = re.compile(r"([^\W\d]+)[.:#]? ?$")
_WORD_AFTER = re.compile(r"[ /]?([^\W\d]+)")

# The text that qualifies a rate ends at the next rate, alternative or sentence.
_RATE_BOUNDARY = re.compile(r"\d|\bor\b|[|\n]|\. ")
_OR_BEFORE = re.compile(r"\bor\b[^\d.\n]{0,25}$")
_LIMITED_COMPANY = re.compile(r"\b(?:ltd|limited)\b")

# "£42,000 - £44,000 a year (pro rata)", but not "£42,000. 25 days' holiday, pro rata".
_PRO_RATA = re.compile(r"(?:\d\d\d|\dk)\b[^\d.\n]{0,25}\b(?:pro[ -]?rat\w+|FTE\b)", re.I)
_PART_TIME = re.compile(r"part[ -]?time", re.I)


class Offer(NamedTuple):
    """A candidate for a job's pay, with the amount that it was parsed from and the rule that accepted the amount."""

    pay: Pay
    amount: Amount
    rule: str


def contains_pay(line: str) -> bool:
    """Return True if the first 300 characters of `line` have an amount of pay, even of unknown currency or period.

    An amount below 4, or an addition such as "+ £6k", does not count.
    """
    return any(
        amount.value >= _MIN_PAY_AMOUNT and not _is_addition(amount) and (amount.period or _is_money(amount))
        for amount in find_amounts(line[:_MAX_PAY_LINE_LENGTH])
    )


def parse_salary_field(salary: str, locale: Locale) -> list[Offer]:
    """Return the offers in `salary`, an advert's field for pay. Those with neither a sign nor a period are last.

    Only its first 300 characters are read. Additions, such as "+ £6k", and implausible amounts are omitted.
    """
    salary = salary[:_MAX_PAY_LINE_LENGTH]
    default_currency = locale.find_first_currency(salary) or locale.default_currency
    offers = []
    for amount in find_amounts(salary):
        if not _is_addition(amount) and (pay := _parse_pay(amount, locale, default_currency)):
            offers.append(Offer(pay, amount, "amount in the salary field"))
    return sorted(offers, key=lambda offer: _is_bare_number(offer.amount))


def iter_prose_offers(text: str, locale: Locale, *, is_title: bool = False) -> Iterator[list[Offer]]:
    """Yield a list of offers for each passage about pay in `text`, which is a job's description or its title.

    A passage is the text around a common currency sign or code, "rate" or "salary". At most 40 are read, and a list may
    be empty. In a description, an amount needs a context that marks it as pay. If `is_title`, any amount in a passage
    that has a currency sign or a period is a candidate.
    """
    for passage in islice(_iter_pay_passages(text.lower()), _MAX_PASSAGE_COUNT):
        offers = []
        for amount in find_amounts(passage):
            rule = _match_prose_rule(amount, is_title=is_title)
            if not rule or _has_non_pay_context(amount):
                continue
            if pay := _parse_pay(amount, locale, locale.default_currency):
                offers.append(Offer(pay, amount, rule))
        yield offers


def get_primary_offer(offers_by_passage: list[list[Offer]]) -> Offer | None:
    """Return the offer that determines the job's pay, which is the first in `offers_by_passage`, or None."""
    return next((offers[0] for offers in offers_by_passage if offers), None)


def is_guessed(offer: Offer) -> bool:
    """Return True if `offer` has no currency sign, or a period that its text does not state.

    An unstated annual period is not a guess if the amount is at least `MIN_ANNUAL_AMOUNT`.
    """
    amount = offer.amount
    is_clearly_annual = offer.pay.period == Period.YEAR and amount.value >= MIN_ANNUAL_AMOUNT
    return not amount.sign or not (offer.pay.period == amount.period or is_clearly_annual)


def is_pro_rata(advert: Advert) -> bool:
    """Return True if `advert.pay` is the full-time equivalent for a job that may have fewer hours.

    "pro rata" or "FTE" must follow an amount in the salary field or, if that is empty, in the description. Return False
    for missing, hourly or daily pay, and for a contract that isn't part-time, where "pro rata" refers to its length.
    """
    if not advert.pay or advert.pay.period in (Period.HOUR, Period.DAY):
        return False
    is_part_time = _PART_TIME.search(f"{advert.job_title} {advert.work_type}")
    may_have_fewer_hours = is_part_time or advert.inferred_engagement != Engagement.CONTRACT
    return bool(may_have_fewer_hours and _PRO_RATA.search(advert.salary or advert.description or ""))


def select_rates(offers_by_passage: list[list[Offer]], advert_status: Ir35 | None) -> list[Rate]:
    """Return the rate of the primary offer, followed by the alternative rates in the first passage that has any.

    An alternative with the primary offer's day rate is not repeated, but gives the primary rate its IR35 status.
    Otherwise the primary rate has `advert_status`, the IR35 status of the whole advert. Return [] if there is no offer.
    """
    primary_offer = get_primary_offer(offers_by_passage)
    if not primary_offer:
        return []
    primary_pay = primary_offer.pay
    for offers in offers_by_passage:
        if rates := _find_alternative_rates(offers, advert_status):
            equal_rate = next((rate for rate in rates if to_day_rate(rate.pay) == to_day_rate(primary_pay)), None)
            primary_rate = Rate(primary_pay, equal_rate.ir35 if equal_rate else advert_status)
            return [primary_rate, *(rate for rate in rates if rate is not equal_rate)]
    return [Rate(primary_pay, advert_status)]


def describe_offer(offer: Offer) -> str:
    """Return log text for `offer`: its pay, its rule, its source text, and whether the period differs from that."""
    amount = offer.amount
    excerpt = amount.text_before[-_LOGGED_CONTEXT_LENGTH:] + amount.text + amount.text_after[:_LOGGED_CONTEXT_LENGTH]
    if offer.pay.period == amount.period:
        period_note = ""
    elif amount.period:
        period_note = f"; period corrected, because the amount is implausible per {amount.period}"
    else:
        period_note = "; period inferred from the amount"
    return f"{format_pay(offer.pay)} ({offer.rule}: {excerpt.strip()!r:.80}{period_note})"


def _is_bare_number(amount: Amount) -> bool:
    """Return True if `amount` has neither a currency sign nor a period."""
    return not amount.sign and not amount.period


def _is_money(amount: Amount) -> bool:
    """Return True if `amount` has a currency sign, or its adjacent words are consistent with pay.

    "up to 500" is money, but "ref 500" is not, and "500 baht" is rejected because its currency is unknown.
    """
    if amount.sign:
        return True
    is_plain_number = not amount.is_period_explicit and not amount.has_k_suffix
    if is_plain_number and amount.value in _CALENDAR_YEARS:
        return False
    previous_word, next_word = _WORD_BEFORE.search(amount.text_before), _WORD_AFTER.match(amount.text_after)
    if next_word and not _is_pay_word(next_word[1]) and not find_first_period(next_word[0]):
        return False
    if previous_word and not _is_pay_word(previous_word[1]):
        return not is_plain_number and len(previous_word[1]) > _MAX_CURRENCY_WORD_LENGTH
    return True


def _is_pay_word(word: str) -> bool:
    """Return True if `word` is in pay_terms.txt or names a period."""
    return word in PAY_TERMS.get_set("context") or bool(find_first_period(word))


def _is_addition(amount: Amount) -> bool:
    """Return True if `amount` follows "+" or "plus" and is not of a size to be the pay itself."""
    if not amount.text_before.rstrip().endswith(("+", "plus")):
        return False
    return not is_typical_pay(amount.value, amount.period) if amount.period else amount.value < _MAX_ADDITION_AMOUNT


def _iter_pay_passages(text: str) -> Iterator[str]:
    """Yield the passage around each "rate", "salary" or common currency sign or code in the lower-case `text`.

    A passage with no digit is skipped, as is a keyword within `_MIN_KEYWORD_GAP_LENGTH` characters of the last one that
    was examined. Passages may overlap.
    """
    next_offset = 0
    for match in _PAY_KEYWORD.finditer(text):
        if match.start() < next_offset:
            continue
        next_offset = match.start() + _MIN_KEYWORD_GAP_LENGTH
        passage = _extract_passage(text, match.start())
        if any(map(str.isdigit, passage)):
            yield passage


def _extract_passage(text: str, offset: int) -> str:
    """Return `text` from 50 to 100 characters before `offset` to 130 to 180 after it, cut at spaces if possible."""
    start = text.rfind(" ", 0, max(0, offset - _MIN_PASSAGE_BEFORE_LENGTH)) + 1
    end = text.find(" ", offset + _MIN_PASSAGE_AFTER_LENGTH)
    if end < 0:
        end = len(text)
    return text[max(start, offset - _MAX_PASSAGE_BEFORE_LENGTH) : min(end, offset + _MAX_PASSAGE_AFTER_LENGTH)]


def _match_prose_rule(amount: Amount, *, is_title: bool) -> str | None:
    """Return the reason to treat `amount` as pay, such as "pay label in the description", or None if there is none.

    `amount` needs a currency sign or a period. That suffices if `is_title`. In a description it also needs evidence: a
    pay label, a typical rate, an adjacent IR35 status, or the wording of a salary.
    """
    if not amount.sign and not amount.period:
        return None
    if is_title:
        return "amount in the title"
    if amount.period and not is_typical_pay(amount.value, amount.period):
        return "field label in the description" if _FIELD_LABEL_BEFORE.search(amount.text_before) else None
    if _PAY_LABEL_BEFORE.search(amount.text_before):
        return "pay label in the description"
    if amount.period:
        return "typical rate in the description" if _is_rate_or_salary(amount) else None
    if _IR35_AFTER.match(amount.text_after) or _IR35_BEFORE.search(amount.text_before):
        return "amount next to an IR35 status in the description"
    return "salary wording in the description" if _has_salary_wording(amount) else None


def _is_rate_or_salary(amount: Amount) -> bool:
    """Return True if `amount` has a sign, and is hourly, daily or a typical annual salary.

    This excludes benefits such as "£50 a month" or "£500 a year".
    """
    if not amount.sign:
        return False
    if amount.period == Period.YEAR:
        return _is_typical_salary(amount)
    return amount.period in (Period.HOUR, Period.DAY)


def _has_salary_wording(amount: Amount) -> bool:
    """Return True if `amount` is a typical salary, and is an open or closed range or precedes a term such as "doe"."""
    is_range = amount.minimum != amount.maximum
    return _is_typical_salary(amount) and (is_range or bool(_SALARY_WORDS_AFTER.match(amount.text_after)))


def _is_typical_salary(amount: Amount) -> bool:
    """Return True if `amount` is strictly between `MIN_ANNUAL_AMOUNT` and `_MAX_TYPICAL_SALARY`, in any currency."""
    return MIN_ANNUAL_AMOUNT < amount.value < _MAX_TYPICAL_SALARY


def _has_non_pay_context(amount: Amount) -> bool:
    """Return True if the clause of `amount` is about other money, such as expenses or a budget.

    This applies to "expenses of £100 a day", but not to "£500 a day with expenses".
    """
    clause_before = get_last_clause(amount.text_before)
    clause_after = _CONJUNCTION.split(get_first_clause(amount.text_after))[0]
    return bool(_NON_PAY_TERM.search(f"{clause_before} {clause_after}"))


def _parse_pay(amount: Amount, locale: Locale, default_currency: str | None) -> Pay | None:
    """Return `amount` as pay, or None if it is not money, `locale` cannot resolve its sign or `_build_pay` rejects it.

    `default_currency` applies if `amount` has no sign.
    """
    if not _is_money(amount):
        return None
    currency = locale.resolve_currency(amount.sign) if amount.sign else default_currency
    if amount.sign and not currency:
        return None
    return _build_pay(amount, currency)


def _build_pay(amount: Amount, currency: str | None) -> Pay | None:
    """Return `amount` as pay in `currency`, or None if its value is implausible or it has a unit such as "per shift".

    Only in `GBP_SCALE_CURRENCIES` is the value checked, and used to infer the period. The period is inferred if it is
    missing, if it is ambiguous and does not suit the value, or for a day rate such as "£500 per annum". An unknown
    unit, such as "pro einsatz", gives pay with no period. Return None instead of pay with no period if `amount` has no
    sign.
    """
    period = amount.period
    if not amount.is_period_explicit and periods.starts_with_other_unit(amount.text_after):
        return None
    if not amount.is_period_explicit and periods.starts_with_unknown_unit(amount.text_after):
        period = None
    elif currency in GBP_SCALE_CURRENCIES:
        if period and amount.is_period_explicit:
            period = Period.DAY if _is_day_rate_labelled_annual(amount) else period
            if not is_possible_pay(amount.value, period):
                return None
        elif not period or not is_typical_pay(amount.value, period):
            period = infer_period(amount.value)
            if not is_plausible_without_period(amount.value):
                return None
    if not period and not amount.sign:
        return None
    return Pay(_to_int_if_whole(amount.minimum), _to_int_if_whole(amount.maximum), currency, period)


def _is_day_rate_labelled_annual(amount: Amount) -> bool:
    """Return True if `amount` is stated per year, but is too small for a salary and suits a day rate.

    Agencies post day rates as "£500 - 600 per annum".
    """
    if amount.period != Period.YEAR or is_possible_pay(amount.minimum or amount.value, Period.YEAR):
        return False
    return infer_period(amount.value) == Period.DAY


def _to_int_if_whole(value: float | None) -> float | None:
    return int(value) if value and value.is_integer() else value


def _find_alternative_rates(offers: list[Offer], advert_status: Ir35 | None) -> list[Rate]:
    """Return the rates that one passage's `offers` present as alternatives, or [] if there are none.

    If the offers state different IR35 statuses, return each distinct rate that has a status. Otherwise, if "or" joins
    the first two and their pay differs, return those two. A missing status then defaults to `advert_status`, unless
    their periods differ, or the first states a status or is for a limited company.
    """
    if len(offers) <= 1:
        return []
    first, second, *_ = offers
    statuses = _assign_statuses(offers)
    rates = [_build_rate(offer, status, first.pay.period) for offer, status in zip(offers, statuses, strict=True)]
    rates_with_status = [rate for rate in rates if rate.ir35]
    if len({rate.ir35 for rate in rates_with_status}) > 1:
        return list(dict.fromkeys(rates_with_status))
    if first.pay == second.pay or not _OR_BEFORE.search(second.amount.text_before):
        return []
    has_same_period = rates[0].pay.period == rates[1].pay.period
    is_same_engagement = has_same_period and not _LIMITED_COMPANY.search(_get_qualifier_after(first))
    if not statuses[0] and is_same_engagement:  # "£400 PAYE or £520 umbrella, inside IR35"
        return [Rate(rate.pay, rate.ir35 or advert_status) for rate in rates[:2]]
    return rates[:2]


def _build_rate(offer: Offer, status: Ir35 | None, default_period: Period | None) -> Rate:
    """Return the rate of `offer` at `status`, with `default_period` if it has no period.

    The second rate of "£70/hour outside or £95 inside" is also hourly.
    """
    if offer.pay.period is None:
        return Rate(replace(offer.pay, period=default_period), status)
    return Rate(offer.pay, status)


def _assign_statuses(offers: list[Offer]) -> list[Ir35 | None]:
    """Return the IR35 status that is stated next to each of `offers`, or None where there is none.

    If a status follows every offer, each has that one. Otherwise a status between two offers belongs to the earlier
    one, unless the first offer has a status before it.
    """
    statuses_after = [ir35.find_qualifier_statuses(_get_qualifier_after(offer))[:1] for offer in offers]
    if all(statuses_after):
        return [statuses[0] for statuses in statuses_after]
    statuses_before = [ir35.find_qualifier_statuses(_get_qualifier_before(offer))[-1:] for offer in offers]
    if not statuses_before[0]:
        for index, (previous_offer, offer) in enumerate(pairwise(offers)):
            if statuses_after[index] and _get_qualifier_after(previous_offer).endswith(_get_qualifier_before(offer)):
                statuses_before[index + 1] = []
    return [next(iter(before + after), None) for before, after in zip(statuses_before, statuses_after, strict=True)]


def _get_qualifier_after(offer: Offer) -> str:
    """Return the text after the amount of `offer`, up to the next digit, "or", "|", line break or sentence end."""
    return _RATE_BOUNDARY.split(offer.amount.text_after, maxsplit=1)[0].rstrip("£€$ ")


def _get_qualifier_before(offer: Offer) -> str:
    """Return the text before the amount of `offer`, back to the last digit, "or", "|", line break or sentence end."""
    return _RATE_BOUNDARY.split(offer.amount.text_before)[-1].rstrip()
