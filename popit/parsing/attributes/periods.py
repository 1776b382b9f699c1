"""Detection of the unit that an amount of pay is for: a period, or another unit, known or unknown.

All functions take lower-case text. The words of languages other than English are in `pay_terms.txt`.
"""

import re
from typing import NamedTuple

from popit.job_terms import Period
from popit.text import gazetteer
from popit.text.vocabulary import PAY_TERMS

_WORD_START = r"(?<![^\W\d])"
_WORD_END = r"(?![^\W\d])"


def _build_alternation(*sections: str) -> str:
    """Return a pattern for any entry of `sections` in pay_terms.txt, preferring the longest."""
    entries = [entry for section in sections for entry in PAY_TERMS.sections[section]]
    return f"(?:{'|'.join(map(re.escape, sorted(entries, key=len, reverse=True)))})"


_PREPOSITION = rf"{_build_alternation('unit preposition', 'other preposition')}(?:(?<=')|[ .])"
_SLASH = r"(?<!\b[a-z])/ ?"  # Not those in "(f/m/d)".
_TAX_WORDS = rf"(?:{_build_alternation('tax')}{_WORD_END}[ .)]*)*"

_PATTERN_BY_PERIOD = {
    Period.HOUR: r"hour(?:ly)?|hr|p[./]?h(?:r|our)?|p[./]u",  # "ph", "p/hr", and the Dutch "p/u"
    Period.DAY: r"day|daily|diem|p[./]?d(?:ay)?",  # "pd", "p/day"
    Period.WEEK: r"week(?:ly)?|wk|p[./]?w",  # "pw", "p/w"
    Period.MONTH: r"month(?:ly)?|mo|p[./]?c?m|pr[ .]md",  # "pcm", and the Danish "pr. md."; "/md" may be a man-day
    Period.YEAR: r"year(?:ly)?|yr|ann?um|annual(?:ly)?|p[./]?a|p[./]j",  # "pa", "p.a", and the Dutch "p/j"
}
_GROUP_PER_PERIOD = "|".join(
    rf"(?P<{period}>{_WORD_START}(?:per)?(?:{pattern}|{_build_alternation(period)})"  # "day", "perday", but not "today"
    rf"|(?:{_SLASH}|{_WORD_START}{_PREPOSITION}){_build_alternation(f'{period} after preposition')}"
    r"(?![-/']| hour))"  # Not "/an hour"
    for period, pattern in _PATTERN_BY_PERIOD.items()
)
_PERIOD = re.compile(rf"(?:{_GROUP_PER_PERIOD}){_WORD_END}")
# Without "per" or an equivalent, these may not be the pay period: "£45,000 day shift", "£500 6 month contract".
_AMBIGUOUS_PERIOD_NOUNS = {"hour", "day", "week", "month", "year"}
_PER_BEFORE = re.compile(r"(?:\b(?:per|an?|each|every)[ -](?:working |calendar )?|/ ?)$")
_MULTIPLIER_BEFORE = re.compile(rf"\b{_build_alternation('multiplier')}[ -]$")
# What may surround the name of a period that stands alone: "brutto pro Monat", "a day."
_TEXT_BEFORE_PERIOD = re.compile(rf" ?{_TAX_WORDS}(?:{_PREPOSITION}|an? |/ ?)?")

# A unit that is not a pay period: "for 3 months", "per shift", "fixed price". `find_amounts` replaces a duration
# with ";".
_OTHER_UNIT = re.compile(
    rf"[ (]*{_TAX_WORDS}"
    r"(?:(?:for|over|across) (?:(?:an?|the|first|initial|whole) ){0,3}(?:;|project|contract|duration)"
    rf"|(?:per|each|every) |(?:an? |/ ?|{_PREPOSITION}){_build_alternation('other unit')}"
    r"|(?:in )?total\b(?! package)|fixed (?:price|fee)|lump|one[ -]off|bi-?weekly|fortnightly)"
)
_UNKNOWN_UNIT = re.compile(
    rf"[ (]*{_TAX_WORDS}(?:(?!pro[ -]?rat){_build_alternation('unit preposition')}(?:(?<=')|[ .])"
    rf"|(?!shift|night){_build_alternation('other unit')}{_WORD_END}"  # "quarterly", but not "night shifts"
    rf"|(?:{_PREPOSITION}|an? )?{_build_alternation('multiplier')}[ -](?P<multiplied>[^\W\d]+)"
    r"|/ ?(?P<after_slash>[^\W\d]+|;|\d\d? ?[^\W\d]))"
)

# Punctuation that would otherwise end the clause between an amount and its period.
_ABBREVIATION_STOP = re.compile(rf"\b(pr|kr|{_build_alternation('tax')})\.(?= ?[^\W\d]| ?/)(?<!gross\.)(?<!net\.)")
_OMITTED_DECIMALS = re.compile(r"(?<=\d)[,.:][-–]+(?![\d£$€])")  # "3.500,-", "48 000:-"
_SEPARATOR_BEFORE_UNIT = re.compile(
    rf",(?= (?:{_build_alternation('tax')}|per|pr|pro|par|por){_WORD_END})"
    rf"|\+(?= ?{_build_alternation('tax')}{_WORD_END})"
)


class PeriodMention(NamedTuple):
    """A pay period that a text names."""

    period: Period
    is_explicit: bool  # True for "per day" or "daily", and False for "day" alone.


def remove_inner_punctuation(text: str) -> str:
    """Return the lower-case `text` without the punctuation that may separate an amount from its pay period.

    For example, "500,- kr. pr. dag" gives "500 kr pr dag".
    """
    text = _SEPARATOR_BEFORE_UNIT.sub("", _OMITTED_DECIMALS.sub("", text))
    return _ABBREVIATION_STOP.sub(r"\1 ", text).replace("  ", " ").replace("’", "'")


def find_first_period(text: str, max_offset: int | None = None) -> PeriodMention | None:
    """Return the first pay period that the lower-case `text` names, or None.

    A multiple, such as "half day", gives None. So does a period that ends after the character index `max_offset`,
    unless only words about tax and a preposition precede it.
    """
    match = _PERIOD.search(text)
    if not match or not match.lastgroup or _MULTIPLIER_BEFORE.search(text, 0, match.start()):
        return None
    is_after_unit_preposition = _PER_BEFORE.search(text, 0, match.start())
    is_adjacent = _TEXT_BEFORE_PERIOD.fullmatch(text, 0, match.start())
    if max_offset is not None and match.end() > max_offset and not is_adjacent:
        return None
    is_explicit = match[0] not in _AMBIGUOUS_PERIOD_NOUNS or bool(is_after_unit_preposition)
    return PeriodMention(Period(match.lastgroup), is_explicit)


def strip_leading_period(text: str) -> str:
    """Return the lower-case `text` without its leading pay period, such as " per day", or unchanged if it has none."""
    match = _PERIOD.search(text)
    if match and _TEXT_BEFORE_PERIOD.fullmatch(text, 0, match.start()):
        return text[match.end() :].removeprefix(".")
    return text


def starts_with_other_unit(text_after: str) -> bool:
    """Return True if `text_after`, the lower-case text after an amount, shows that the amount is not a periodic rate.

    It does so by starting with another unit, as in "per shift", "for the project" or "fixed price". Call this only if
    the amount has no explicit pay period, because "per day" also gives True.
    """
    return bool(_OTHER_UNIT.match(text_after))


def starts_with_unknown_unit(text_after: str) -> bool:
    """Return True if `text_after`, the lower-case text after an amount, starts with a unit that is not a `Period`.

    Examples are "pro einsatz", "/ visit", "quarterly" and "half day". A slash before a pay term or a location is only a
    separator, as in "£500 / outside ir35". Call this only if the amount has no explicit pay period.
    """
    match = _UNKNOWN_UNIT.match(text_after)
    if not match:
        return False
    if word := match["multiplied"]:
        return bool(_PERIOD.match(word))
    if word := match["after_slash"]:
        is_spaced = match[0].startswith(" / ")
        is_separator = is_spaced and (word == ";" or " / " in text_after[match.end() :])
        is_place = word in gazetteer.load_prominent_keys(*gazetteer.PlaceKind)
        return not (is_separator or is_place or word in PAY_TERMS.get_set("context"))
    return True
