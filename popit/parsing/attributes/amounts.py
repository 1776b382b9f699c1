"""Detection of the amounts of money in a text, each with its currency sign and period.

`popit.parsing.attributes.pay` decides which of them is the job's pay.
"""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from popit.job_terms import Period
from popit.parsing.attributes import periods
from popit.parsing.attributes.periods import PeriodMention, find_first_period
from popit.text import geocoding
from popit.text.patterns import MONTH_PREFIX, MONTH_SUFFIX

# Inclusive ranges of pay for each period. They are in GBP, and also apply to currencies of a similar value.
_POSSIBLE_RANGES = {
    Period.HOUR: (2, 2_500),
    Period.DAY: (10, 10_000),
    Period.WEEK: (10, 30_000),
    Period.MONTH: (50, 150_000),
    Period.YEAR: (1_000, 5_000_000),
}
_TYPICAL_RANGES = {
    Period.HOUR: (4, 1_000),
    Period.DAY: (40, 4_000),
    Period.WEEK: (100, 15_000),
    Period.MONTH: (400, 45_000),
    Period.YEAR: (6_000, 5_000_000),
}
# An amount in a gap between these ranges suits more than one period.
_UNAMBIGUOUS_RANGES = {
    Period.HOUR: (8, 90),
    Period.DAY: (150, 1_500),
    Period.YEAR: (10_000, 5_000_000),
}

_THOUSAND = 1000
_MIN_AMOUNT_WITH_REDUNDANT_K = 5000  # "£45,000k" is already in thousands.
_MIN_SALARY_AMOUNT = 10_000
_MAX_SUPPLEMENT_AMOUNT = 25_000  # "£60k bonus" is a salary with a bonus; "£5k bonus" is the bonus.

# Limits on the ratio of a range's second number to its first.
_MIN_RANGE_RATIO = 0.5
_MAX_RANGE_RATIO = 6
_MAX_SHARED_K_RATIO = 4  # If one "k" applies to both numbers, as in "£60-80k".

# The lengths of the context that is stored with an amount, and of the parts of it that may name the period.
_CONTEXT_BEFORE_LENGTH = 40
_CONTEXT_AFTER_LENGTH = 50
_PERIOD_CONTEXT_BEFORE_LENGTH = 25
_PERIOD_CONTEXT_AFTER_LENGTH = 22

# A sign is any notation for a currency: a symbol, a word or an ISO 4217 code.
_SIGNS_BY_CURRENCY = {
    "GBP": "£ pounds",
    "EUR": "€ euro euros",
    "USD": "$ us$",
    "CAD": "ca$ c$ can$",
    "AUD": "au$ a$",
    "NZD": "nz$",
    "SGD": "s$ sg$",
    "HKD": "hk$",
    "TWD": "nt$",
    "MXN": "mx$ mex$",
    "BRL": "r$",
    "INR": "₹",
    "JPY": "¥ 円",
    "KRW": "₩",
    "PHP": "₱",
    "ILS": "₪",
    "NGN": "₦",
    "TRY": "₺",
    "UAH": "₴",
    "THB": "฿",
    "PLN": "zł",
    "CZK": "kč",
    "RON": "lei",
}
_CURRENCY_BY_SIGN = {sign: code for code, signs in _SIGNS_BY_CURRENCY.items() for sign in signs.split()}
# For each sign that several currencies share, the currency that it denotes in each country.
_LOCAL_CURRENCIES_BY_SIGN = {
    "$": {"us": "USD", "ca": "CAD", "au": "AUD", "nz": "NZD", "sg": "SGD", "hk": "HKD", "tw": "TWD"}
    | {"mx": "MXN", "ar": "ARS", "cl": "CLP", "co": "COP"},
    "¥": {"cn": "CNY"},
    "kr": {"se": "SEK", "no": "NOK", "dk": "DKK", "is": "ISK"},
    "ft": {"hu": "HUF"},
    "rs": {"in": "INR", "pk": "PKR"},
}
# Codes that are also words in adverts, such as PHP and TRY, are omitted.
_CURRENCY_CODES = """
    gbp eur usd chf cad aud nzd sgd hkd inr jpy cny krw sek nok dkk isk pln czk huf ron bgn
    aed sar qar ils zar brl mxn myr
""".split()

_ALL_SIGNS = [*_CURRENCY_BY_SIGN, *_LOCAL_CURRENCIES_BY_SIGN, *_CURRENCY_CODES]
_SYMBOLS = "".join(sign for sign in _CURRENCY_BY_SIGN if len(sign) == 1)
_ALPHABETIC_SIGNS = "|".join(sign for sign in _ALL_SIGNS if len(sign) > 1 and sign.isalpha())
_SIGN_PATTERN = (
    rf"(?:[{_SYMBOLS}]"
    r"|(?<![a-z])(?:(?!to|max|min)[a-z]{1,3}\$"  # "ca$", and unrecognised dollar signs
    rf"|(?:{_ALPHABETIC_SIGNS})(?![a-z])(?: \$)?))"  # "euros", "chf", "cad $"
)
_SIGN = re.compile(_SIGN_PATTERN)
_COUNTRY_SUBDOMAIN = re.compile(r"//([a-z]{2})\.")  # "https://ca.example.com/"

_NUMBER = (
    r"\d{1,3}(?:(?:,\d\d)*[,.'’]\d{3})+(?:[.,]\d\d?)?(?!\d)"  # "45,000.50", "45.000", "1'000", "5,00,000"
    rf"|(?<![£$])\d{{1,3}}(?: \d{{3}}){{1,2}}(?:,\d\d)?(?= ?{_SIGN_PATTERN}(?! ?\d))"  # "45 250 €", "1 250 000 ft"
    r"|\d{1,3}(?: \d{3}(?= 000))? [05]00(?!\d)"  # "45 000"
    r"|\d{1,2} \d{3}(?!\d)"  # "45 250"
    r"|\d++(?:[.,]\d\d?(?!\d))?+"  # "500", "27.50"
)
_AMOUNT = re.compile(
    rf"(?:(?P<sign_before>{_SIGN_PATTERN})(?:(?<=kr|rs)\.)? ?|(?<![\w.,]))"  # "£500", "kr. 500"
    rf"(?P<number>{_NUMBER})"
    r"(?P<k> ?k(?![^\W\dp]))?"  # "60k", "60kpa", but not "60km"
    rf"(?: ?(?P<sign_after>{_SIGN_PATTERN})(?! ?\d))?"  # "500 eur"
)
_DECIMALS = re.compile(r"[.,](\d\d?)$")
_NON_DIGIT = re.compile(r"[^0-9]")
_NON_MONETARY_NUMBER = re.compile(
    r"ir ?-?35|401 ?\(?k\)?"
    r"|\d{1,2}[/.]\d{1,2}[/.]\d{4}"  # "01/02/2026"
    rf"|\b(?:{MONTH_PREFIX}{MONTH_SUFFIX}|q[1-4]) 20\d\d\b"  # "jan 2027"
    r"|\b20\d\d/\d\d\b"  # "2026/27"
    r"|\bpaid (?:week|month)ly|\b(?:week|month)ly pay\b(?![ :]*[£$€\d])"  # Payment frequency, not period.
    r"|\b(?:one|two|three|four|five|six|nine|twelve)[ -](?:day|week|month|year)s?\b"
    r"|\b(?:band|grade|level|x) ?\d\d?\b"  # "band 7", "x2"
    r"|(?<![\d£$€.,])(?<![£$€] )\d\d?(?:\.\d)?(?: ?(?:-|to) ?\d\d?)?\+?[ -]?"  # "15%", "3-6 months", "5+ years"
    r"(?:%|x\b|(?:days|day (?:a|per|on|in|week)|weeks?|months?|mths?|years?|yrs?|hours|hrs|hour week)\b"
    r"|(?:uur|mois|meses|dagen|mdr|mnd)\b)"  # The same words name a period in "€90 per uur".
)
_MILLIONS_OR_PERCENT = re.compile(r" ?(?:m|mn|bn|b|million|billion|trillion|lpa|la(?:kh|c)s?|crores?)\b|%")
_CLAUSE_END = re.compile(r"[+,;|\n]|\. |\d|\bplus\b")

_RANGE_SEPARATOR = re.compile(
    r" ?(?:(?:[-–—~]+ ?|rising )?(?:up ?to|to|max|bis|tot|à)|[-–—~/]+|and) ?"  # "-", "to", "rising to", "and"
)
_UP_TO_BEFORE = re.compile(  # "up to £500", "max: £500", "to circa £500"
    r"(?:\bup[ -]?to|\bto|\bmax(?:imum)?(?: of)?|\bbis(?: zu)?|jusqu.à|\btot|\bhasta|\baté|\bfino a|<)"
    r"(?: c\.?| circa)?[ :.]*$"
)
_MAX_AFTER = re.compile(r"(?: ?[a-z/]+){0,2} \(?max(?:imum)?\b(?![ :]*[£$€\d])")  # "£600 per day max"
_FROM_BEFORE = re.compile(  # "from £500", "minimum of £500"
    r"\b(?:from|min(?:imum)?(?: of)?|starting at|ab|à partir de|vanaf|desde|a partir de)[ :.]*$"
)

# A supplement is money in addition to the base pay, or a total that includes such money.
_SUPPLEMENTS = (
    r"bonus|commission|allowance|car|equity|shares|stock|pension|relocation|referral|budget|sign(?:ing|[- ]on)"
    r"|differential"
)
_TARGET_EARNINGS = r"ote|on[- ]target earnings|total comp\w*"
_SUPPLEMENT_BEFORE = re.compile(  # "ote £90k", "bonus of up to £5,000"
    rf"\b(?:{_TARGET_EARNINGS}|{_SUPPLEMENTS}|expenses|overtime)(?: (?:of|up ?to|to|circa|worth|c))*[ :.(]*$"
)
_SUPPLEMENT_AFTER = re.compile(  # "£90k ote", "£5,000 annual car allowance", but not "£50k ote £90k"
    rf"[ (]*(?:[a-z/]+ ){{0,3}}?(?:(?P<target>{_TARGET_EARNINGS})|{_SUPPLEMENTS})\b(?![ :]*(?:of |up ?to )?[£$€\d])"
)
_CONJUNCTION = re.compile(r"\b(?:plus|and|with|inc\w*)\b")
_BASE_AFTER = re.compile(r" ?(?:base|basic)\b")


class Locale(NamedTuple):
    """The countries that determine what an advert's currency signs denote."""

    country: str | None = None  # From the job's location.
    site_country: str | None = None  # From the subdomain of the job's URL.

    @property
    def default_currency(self) -> str | None:
        """The currency of an amount with no sign: GBP, or None if the job is outside the UK."""
        return "GBP" if self.country in (None, "gb") else None

    def resolve_currency(self, sign: str) -> str | None:
        """Return the currency code for the lower-case `sign`, such as "GBP" for "£", or None if it is unknown.

        A shared sign, such as "$" or "kr", is resolved by `country`, or else by `site_country`. "$" defaults to USD.
        """
        currency_by_country = _LOCAL_CURRENCIES_BY_SIGN.get(sign, {})
        for country in (self.country, self.site_country):
            if country in currency_by_country:
                return currency_by_country[country]
        code = sign.rstrip(" $")
        return code.upper() if code in _CURRENCY_CODES else _CURRENCY_BY_SIGN.get(sign)

    def find_first_currency(self, text: str) -> str | None:
        """Return the currency code for the first sign in `text`, or None if there is none or it is unknown."""
        match = _SIGN.search(text.lower())
        return self.resolve_currency(match[0]) if match else None


class Amount(NamedTuple):
    """An amount of money or a range, with its lower-case context."""

    minimum: float | None  # None after "up to".
    maximum: float | None  # None after "from".
    sign: str | None  # The currency as written.
    period: Period | None  # None unless the context names one.
    is_period_explicit: bool
    has_k_suffix: bool
    text_before: str
    text: str
    text_after: str

    @property
    def value(self) -> float:
        """The maximum, or the minimum if there is no maximum."""
        return self.maximum or self.minimum or 0


class _Range(NamedTuple):
    """The `_AMOUNT` matches at the ends of a range, and its bounds. For a single number, both ends are the same."""

    first_match: re.Match[str]
    last_match: re.Match[str]
    minimum: float
    maximum: float


def infer_locale(location: str, job_url: str | None) -> Locale:
    """Return the lower-case country code of `location`, and any two-letter subdomain of `job_url`, as a `Locale`."""
    subdomain_match = _COUNTRY_SUBDOMAIN.search(job_url or "")
    country = geocoding.find_country_code(location)
    return Locale(country.lower() if country else None, subdomain_match[1] if subdomain_match else None)


def is_possible_pay(value: float, period: Period) -> bool:
    """Return True if any job could pay `value` per `period`, in GBP or a currency of similar value."""
    minimum, maximum = _POSSIBLE_RANGES[period]
    return minimum <= value <= maximum


def is_typical_pay(value: float, period: Period) -> bool:
    """Return True if `value` is in the typical range of pay per `period`, in GBP or a currency of similar value."""
    minimum, maximum = _TYPICAL_RANGES[period]
    return minimum <= value <= maximum


def is_plausible_without_period(value: float) -> bool:
    """Return True if `value` is neither too small for an hourly rate nor too large for a salary."""
    return _UNAMBIGUOUS_RANGES[Period.HOUR][0] <= value <= _UNAMBIGUOUS_RANGES[Period.YEAR][1]


def infer_period(value: float) -> Period | None:
    """Return HOUR for a `value` of 8 to 90, DAY for 150 to 1,500, YEAR for 10,000 to 5,000,000, or else None."""
    for period, (minimum, maximum) in _UNAMBIGUOUS_RANGES.items():
        if minimum <= value <= maximum:
            return period
    return None


def find_amounts(text: str) -> Iterator[Amount]:
    """Yield each number or range in `text` that may be pay, skipping supplements, millions and percentages.

    Zero, dates and durations are skipped too. A supplement is a bonus, an allowance, on-target earnings or similar.
    """
    text = _NON_MONETARY_NUMBER.sub(_get_placeholder, periods.remove_inner_punctuation(text.lower()))
    for number_range in _iter_ranges(text):
        start, end = number_range.first_match.start(), number_range.last_match.end()
        text_before = text[max(0, start - _CONTEXT_BEFORE_LENGTH) : start]
        text_after = text[end : end + _CONTEXT_AFTER_LENGTH]
        if (
            not number_range.maximum
            or _is_supplement(number_range.maximum, text_before, text_after)
            or _MILLIONS_OR_PERCENT.match(text_after)
        ):
            continue
        separator = text[number_range.first_match.end() : number_range.last_match.start()]
        minimum, maximum = _resolve_bounds(number_range, text_before, text_after)
        period, is_explicit = _find_adjacent_period(text_before, separator, text_after) or (None, False)
        sign, has_k_suffix = _select_sign(number_range), bool(number_range.last_match["k"])
        yield Amount(
            minimum, maximum, sign, period, is_explicit, has_k_suffix, text_before, text[start:end], text_after
        )


def get_first_clause(text: str) -> str:
    """Return `text` up to its first digit, line break, "plus", ". " or one of "+,;|", or all of it if it has none."""
    return _CLAUSE_END.split(text, maxsplit=1)[0]


def get_last_clause(text: str) -> str:
    """Return `text` after its last digit, line break, "plus", ". " or one of "+,;|", or all of it if it has none."""
    return _CLAUSE_END.split(text)[-1]


def _get_placeholder(match: re.Match[str]) -> str:
    """Return the replacement for a `match` of a number that is not money: ";", which ends a clause.

    "ir35" becomes "ir" instead, because it is often between a rate and its period.
    """
    return "ir" if match[0].startswith("ir") else ";"


def _iter_ranges(text: str) -> Iterator[_Range]:
    """Yield the numbers in `text`, pairing adjacent ones that form a range."""
    matches = deque(_AMOUNT.finditer(text))
    while matches:
        match = matches.popleft()
        if matches and (number_range := _parse_range(text, match, matches[0])):
            matches.popleft()
            yield number_range
        else:
            value = _parse_value(match)
            yield _Range(match, match, value, value)


def _parse_range(text: str, first: re.Match[str], second: re.Match[str]) -> _Range | None:
    """Return the range from `first` to `second`, or None unless a separator joins them and their ratio is plausible."""
    separator = text[first.end() : second.start()]
    if len(separator) > _CONTEXT_AFTER_LENGTH:
        return None
    if not _RANGE_SEPARATOR.fullmatch(periods.strip_leading_period(separator)):  # "£400 per day - £450"
        return None
    first_value, second_value = _parse_value(first), _parse_value(second)
    if _is_k_suffix_shared(first_value, second_value):  # "£60-80k"
        first_value *= _THOUSAND
    elif first["k"] and second_value < _THOUSAND:  # "£60k-80"
        second_value *= _THOUSAND
    if first_value and not first_value * _MIN_RANGE_RATIO <= second_value <= first_value * _MAX_RANGE_RATIO:
        return None
    return _Range(first, second, min(first_value, second_value), max(first_value, second_value))


def _is_k_suffix_shared(first_value: float, second_value: float) -> bool:
    """Return True if `first_value` must be multiplied by 1,000 to form a salary range with `second_value`.

    This applies to 60 and 80,000, the values of "£60-80k".
    """
    if first_value >= _THOUSAND or second_value < _MIN_SALARY_AMOUNT:
        return False
    return first_value * _THOUSAND <= second_value <= first_value * (_THOUSAND * _MAX_SHARED_K_RATIO)


def _parse_value(match: re.Match[str]) -> float:
    """Return the numeric value of an `_AMOUNT` match. A "k" suffix multiplies only a number below 5,000."""
    integer_part, fractional_part = match["number"], "0"
    if decimals_match := _DECIMALS.search(integer_part):
        integer_part, fractional_part = integer_part[: decimals_match.start()], decimals_match[1]
    digits = _NON_DIGIT.sub("", integer_part) or "0"
    value = float(f"{digits}.{fractional_part}")
    if match["k"] and value < _MIN_AMOUNT_WITH_REDUNDANT_K:
        return value * _THOUSAND
    return value


def _is_supplement(value: float, text_before: str, text_after: str) -> bool:
    """Return True if the context labels `value` as a bonus, an allowance, on-target earnings or similar."""
    match = _SUPPLEMENT_AFTER.match(text_after)
    if match and not _CONJUNCTION.search(match[0]) and (match["target"] or value < _MAX_SUPPLEMENT_AMOUNT):
        return True
    return bool(_SUPPLEMENT_BEFORE.search(text_before)) and not _BASE_AFTER.match(text_after)


def _resolve_bounds(number_range: _Range, text_before: str, text_after: str) -> tuple[float | None, float | None]:
    """Return the minimum and maximum of `number_range`, with None for a bound that "up to" or "from" leaves open."""
    if number_range.first_match is not number_range.last_match:
        return number_range.minimum or None, number_range.maximum
    is_upper_bound = _UP_TO_BEFORE.search(text_before) or _MAX_AFTER.match(text_after)
    is_lower_bound = _FROM_BEFORE.search(text_before)
    if is_upper_bound and is_lower_bound:  # "from £500 max"
        return number_range.minimum, number_range.maximum
    minimum = None if is_upper_bound else number_range.minimum
    maximum = None if is_lower_bound else number_range.maximum
    return minimum, maximum


def _select_sign(number_range: _Range) -> str | None:
    """Return the first currency sign of `number_range`, preferring any other to a plain "$": "$50 cad" gives "cad"."""
    matches = (number_range.first_match, number_range.last_match)
    signs = [match[group] for match in matches for group in ("sign_before", "sign_after") if match[group]]
    return min(signs, key=lambda sign: sign == "$", default=None)


def _find_adjacent_period(text_before: str, separator: str, text_after: str) -> PeriodMention | None:
    """Return the period named in the clause after an amount, else in its range's `separator`, else before it."""
    return (
        find_first_period(get_first_clause(text_after), _PERIOD_CONTEXT_AFTER_LENGTH)
        or find_first_period(separator)
        or find_first_period(get_last_clause(text_before)[-_PERIOD_CONTEXT_BEFORE_LENGTH:])
    )
