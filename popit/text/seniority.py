"""The seniority that a job title states."""

from functools import lru_cache
from typing import NamedTuple

from popit.job_terms import Seniority
from popit.text.cleaning import fold_text
from popit.text.vocabulary import SENIORITY_TERMS


class TitleSeniority(NamedTuple):
    """The highest level that a title names."""

    level: Seniority
    may_be_higher: bool  # True for "Associate Dentist" or "Senior Manager", whose level varies by employer.


@lru_cache(maxsize=8192)
def parse_title_seniority(title: str) -> TitleSeniority | None:
    """Return the highest seniority that `title` names, or None if it names none: "Junior/Mid Developer" is MID.

    `may_be_higher` is set if the level varies by employer, as for "Senior Manager" or "Associate Dentist" (JUNIOR).
    """
    text = SENIORITY_TERMS.get_pattern("no level").sub(";", fold_text(title))
    for level in reversed(Seniority):
        if SENIORITY_TERMS.get_pattern(str(level)).search(text):
            may_be_higher = level == Seniority.SENIOR and bool(SENIORITY_TERMS.get_pattern("manager").search(text))
            return TitleSeniority(level, may_be_higher)
    if SENIORITY_TERMS.get_pattern("often junior").match(text):
        return TitleSeniority(Seniority.JUNIOR, may_be_higher=True)
    return None
