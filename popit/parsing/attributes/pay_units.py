"""Converting pay between periods, and formatting it. Unlike the pay parser, this module is quick to import."""

from popit.job_terms import WORKING_DAYS_PER_PERIOD, Period
from popit.store.models import Pay

_DISPLAY_SIGNS = {"GBP": "£", "EUR": "€", "USD": "$", None: ""}
_MIN_ABBREVIATED_AMOUNT = 10_000  # The smallest amount that is formatted with "k".


def to_day_rate(pay: Pay | None) -> float | None:
    """Return the upper bound of `pay`, or else its lower bound, as a day rate in the same currency.

    It assumes 8 hours a day, 5 days a week and 220 days a year. Return None if `pay`, its period or amount is missing.
    """
    if not (pay and pay.period):
        return None
    value = pay.max or pay.min or 0
    return value / WORKING_DAYS_PER_PERIOD[pay.period] or None


def convert_pay(pay: Pay, period: Period) -> Pay:
    """Return `pay`, which must have a period, as pay for `period`, rounded to three significant figures.

    It assumes 8 hours a day, 5 days a week and 220 days a year.
    """
    assert pay.period
    ratio = WORKING_DAYS_PER_PERIOD[period] / WORKING_DAYS_PER_PERIOD[pay.period]
    minimum, maximum = (bound and float(f"{bound * ratio:.3g}") for bound in (pay.min, pay.max))
    return Pay(minimum, maximum, pay.currency, period)


def format_pay(pay: Pay) -> str:
    """Return `pay` as display text, such as "£500/day" or "up to €70k/year"."""
    bounds = _format_bounds(pay)
    return f"{bounds}/{pay.period}" if pay.period else bounds


def _format_bounds(pay: Pay) -> str:
    """Return the bounds of `pay` as "£500", "from £500", "up to £600" or a range."""
    minimum = _format_money(pay.min, pay.currency) if pay.min else ""
    maximum = _format_money(pay.max, pay.currency) if pay.max else ""
    if minimum == maximum:
        return maximum
    if not maximum:
        return f"from {minimum}"
    if not minimum:
        return f"up to {maximum}"
    return f"{minimum}–{maximum.removeprefix(_DISPLAY_SIGNS.get(pay.currency, ''))}"


def _format_money(value: float, currency: str | None) -> str:
    """Return `value` with the sign or code of `currency`: "£27.50", "€70k" or "CHF 1,000"."""
    sign = _DISPLAY_SIGNS.get(currency, f"{currency} ")
    if value >= _MIN_ABBREVIATED_AMOUNT and value % 100 == 0:
        return f"{sign}{value / 1000:g}k"
    return f"{sign}{value:,.2f}".removesuffix(".00")
