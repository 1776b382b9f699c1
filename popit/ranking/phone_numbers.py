"""Redaction of the phone numbers in a CV, in any country's format, without its dates and figures."""

import re

import phonenumbers

from popit.text.vocabulary import CV_TERMS

PHONE_PLACEHOLDER = "[phone]"
_MIN_DIGIT_COUNT, _MAX_DIGIT_COUNT = 7, 17
_MIN_UNLABELLED_DIGIT_COUNT = 9
# These parse every national format that is recognisable without a label: Germany allows any length after a trunk
# prefix of 0, and North America has none. A number with a country code needs no region.
_REGIONS = ("DE", "US")
# "+44", "07700", "(020)", "(212) 555-0100", "44 7700". Other sequences of digits may be figures.
_UNLABELLED_NUMBER_START = re.compile(r"[+0(]|\d{3}[ .-]\d{3}[.-]\d{4}")
_BRITISH_NUMBER_WITHOUT_PLUS = re.compile(r"(?<![\w+£$€.,])(?<!\+ )44 ?(?:\(0\) ?)?[1-9](?: ?\d){9}\b")

_DATE = r"(?:\d\d?[ ./-]){0,2}(?:19|20)\d\d"
_DATES_OR_FIGURE = re.compile(
    rf"\(?{_DATE}(?:[ /–-]+(?:{_DATE}|\d\d))?\)?"  # "03/2019", "09/2018-2021"
    r"|\+?[1-9]\d{0,2}(?:[ .]\d{3})*[ .]\d00"  # "1 200 000"
    r"|[1-9]\d+00 ?[–-] ?\d+00"  # "45000-55000"
    r"|0\.\d+"
)
_DIGIT_SEQUENCE = r"[+(]{0,2}\d[\d ()./–-]{5,40}\d"
_LABELLED_NUMBER = re.compile(
    rf"(?P<label>{CV_TERMS.get_pattern('phone label', folded=False).pattern}"
    rf"(?:\.? (?:no|number|nr|on|at))?(?: ?\(\w+\))?[\s:.*_|#–-]{{0,8}})(?P<number>{_DIGIT_SEQUENCE})",
    re.I,
)


def _count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def is_number_sequence(text: str) -> bool:
    """Return True if `text` has only the digits and punctuation of one or two phone numbers, and is no date or sum."""
    return (
        bool(re.fullmatch(_DIGIT_SEQUENCE, text))
        and _MIN_DIGIT_COUNT <= _count_digits(text) <= 2 * _MAX_DIGIT_COUNT
        and not _DATES_OR_FIGURE.fullmatch(text)
    )


def _replace_labelled_number(match: re.Match[str]) -> str:
    """Return the label of `match` and the phone placeholder, or all of `match` if its digits are no phone number."""
    return match["label"] + PHONE_PLACEHOLDER if is_number_sequence(match["number"]) else match[0]


def _is_phone_number(match: phonenumbers.PhoneNumberMatch) -> bool:
    """Return True if the unlabelled `match` has the length and the first characters of a complete phone number."""
    return (
        _count_digits(match.raw_string) >= _MIN_UNLABELLED_DIGIT_COUNT
        and bool(_UNLABELLED_NUMBER_START.match(match.raw_string))
        and not _DATES_OR_FIGURE.fullmatch(match.raw_string)
    )


def redact_phone_numbers(text: str) -> str:
    """Return `text` with a placeholder for each number that has a phone label or that libphonenumber recognises.

    An unlabelled number needs at least 9 digits, and a start such as "+", "0", "(", "44" or "212-555-0100".
    """
    text = _LABELLED_NUMBER.sub(_replace_labelled_number, text)
    for region in _REGIONS:
        matcher = phonenumbers.PhoneNumberMatcher(text, region, leniency=phonenumbers.Leniency.POSSIBLE)
        for match in reversed(list(filter(_is_phone_number, matcher))):
            text = text[: match.start] + PHONE_PLACEHOLDER + text[match.end :]
    return _BRITISH_NUMBER_WITHOUT_PLUS.sub(PHONE_PLACEHOLDER, text)
