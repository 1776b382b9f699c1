"""The word lists in `data/`, and regular expressions that match their entries.

Each line of a list is `section: entry, entry`, and a section may have several lines. `#` starts a comment, at the
start of a line or after two spaces. In an entry that is matched as a phrase, `#` stands for a number and `*` for the
rest of a word.
"""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from popit.text.cleaning import fold_text

_DATA_DIRECTORY = Path(__file__).with_name("data")


def _build_alternation(phrases: Iterable[str]) -> str:
    """Return a pattern for any of `phrases`, longest first. `#` matches a number, and `*` the rest of a word."""
    escaped = (re.escape(phrase) for phrase in sorted(phrases, key=len, reverse=True))
    return "(?:" + "|".join(escaped).replace(r"\#", r"\d[\d,.]*\+?").replace(r"\*", r"\w*") + ")"


class Vocabulary:
    """One word list. Its file is read, and each pattern is compiled, on first use."""

    def __init__(self, file_name: str, *, separator: str | None = ", ") -> None:
        """Refer to the word list `file_name` in popit/text/data, which is not read until its first use.

        `separator` splits each line into entries. If it is None, each line has one entry.
        """
        self._path, self._separator = _DATA_DIRECTORY / file_name, separator
        self.get_set = cache(self._build_set)
        self.get_pattern = cache(self._compile_pattern)

    @cached_property
    def sections(self) -> dict[str, list[str]]:
        """The entries as they are written, by section."""
        sections: dict[str, list[str]] = {}
        for line in self._path.read_text(encoding="utf-8").splitlines():
            if line and not line.startswith("#"):
                section, _, text = line.partition("  # ")[0].partition(": ")
                sections.setdefault(section, []).extend(text.split(self._separator) if self._separator else [text])
        return sections

    def contains_phrase(self, section: str, text: str) -> bool:
        """Return True if `text` contains a phrase of `section`, ignoring case, accents and hyphens."""
        return bool(self.get_pattern(section).search(fold_text(text)))

    def find_phrases(self, section: str, text: str) -> set[str]:
        """Return the distinct matches of the phrases of `section` in `fold_text(text)`, preferring the longest."""
        return set(self.get_pattern(section).findall(fold_text(text)))

    def _build_set(self, section: str, *, folded: bool = False) -> frozenset[str]:
        """Return the entries of `section` as they are written or, with `folded`, as `fold_text` gives them."""
        entries = self.sections[section]
        return frozenset(map(fold_text, entries) if folded else entries)

    def _compile_pattern(self, *sections: str, folded: bool = True) -> re.Pattern[str]:
        """Return a pattern for any whole phrase of `sections`.

        By default it applies to the output of `fold_text`. With `folded=False` it applies to the original text, so
        that a match can be removed from it, and `&` counts as part of a word, as in "R&D".
        """
        entries = [entry for section in sections for entry in self.sections[section]]
        if folded:
            return re.compile(rf"(?<!\w){_build_alternation(map(fold_text, entries))}(?!\w)")
        alternation = _build_alternation(entries).replace(r"\ ", "[ -]")
        return re.compile(rf"(?<![\w&]){alternation}(?![\w&])", re.I)


ALERT_TERMS = Vocabulary("alert_terms.txt")
CV_TERMS = Vocabulary("cv_terms.txt")
LOCATION_TERMS = Vocabulary("location_terms.txt")
OCCUPATIONS = Vocabulary("occupations.txt")
PAY_TERMS = Vocabulary("pay_terms.txt")
RANKING_TERMS = Vocabulary("ranking_terms.txt")
REPLY_PATTERNS = Vocabulary("reply_patterns.txt", separator=None)
REPLY_TERMS = Vocabulary("reply_terms.txt")
SENIORITY_TERMS = Vocabulary("seniority_terms.txt")
SKILLS = Vocabulary("skills.txt")
