"""Matching an advert against the rules of `scoring.exclude`."""

import re
from collections.abc import Iterator
from functools import cache

from popit.store.models import Advert
from popit.text.cleaning import strip_accents

# Exclusion rules match the parsed IR35 status instead of these words, which may be negated: "not inside IR35".
_IR35_STATUS_PATTERN = re.compile(r"\b(?:in|out)side(?=[\s-]+(?:of )?ir[ -]?35)", re.I)
_WORD_SEPARATOR_REGEX = r"[\s-]+"  # The rule "Milton Keynes" matches "Milton-Keynes".


@cache
def _compile_exclusion_rule(rule: str) -> re.Pattern[str]:
    """Return a case-insensitive pattern that matches `rule` as whole words, in text without accents.

    The rule "C" does not match "C#" or "C++", nor does "Java" match "JavaScript". The rule ".NET" matches "ASP.NET".
    Spaces and hyphens are interchangeable.
    """
    rule = strip_accents(rule)
    start_boundary = r"(?<!\w)" if rule[0].isalnum() else ""
    words_regex = _WORD_SEPARATOR_REGEX.join(map(re.escape, re.split(_WORD_SEPARATOR_REGEX, rule)))
    return re.compile(start_boundary + words_regex + r"(?![\w#]|\+\+)", re.I)


def _iter_excludable_fields(advert: Advert) -> Iterator[str | None]:
    """Yield the texts of `advert` that exclusion rules are matched against. A missing one may be None.

    They are its title, company, location, work type and salary, and its parsed workplace, engagement, clearance and
    IR35 status. Only the parsed status can match "inside IR35" or "outside IR35", and only if all its rates share it.
    """
    headline_fields = (advert.job_title, advert.company, advert.location, advert.work_type, advert.salary)
    yield from (_IR35_STATUS_PATTERN.sub("|", text) for text in headline_fields if text)
    yield from (advert.workplace, advert.engagement, advert.clearance and f"{advert.clearance} clearance")
    ir35_statuses = {advert.ir35, *(rate.ir35 for rate in advert.other_rates)}
    if len(ir35_statuses) == 1:  # A job that is offered both inside and outside IR35 is excluded by neither.
        yield advert.ir35 and f"{advert.ir35} IR35"


def find_exclusion_rule(advert: Advert, rules: list[str]) -> str | None:
    """Return the first of `rules`, the entries of `scoring.exclude`, that `advert` matches, or None.

    A rule matches whole words, ignoring case and accents, in the title, company, location, work type and salary, and in
    the parsed workplace, engagement, clearance and IR35 status. The description is not searched.
    """
    if not rules:
        return None
    text = strip_accents(" | ".join(filter(None, _iter_excludable_fields(advert))))
    return next((rule for rule in rules if _compile_exclusion_rule(rule).search(text)), None)
