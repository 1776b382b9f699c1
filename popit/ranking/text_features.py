"""Extraction of a CV's roles and passages. Its name, contact lines and headings would only lower its similarities."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from popit.job_terms import Seniority
from popit.parsing.cards import classification
from popit.text.segmentation import split_sentences
from popit.text.seniority import parse_title_seniority
from popit.text.vocabulary import RANKING_TERMS

_MAX_ROLE_COUNT = 6
_MAX_PASSAGE_COUNT = 24
_PASSAGE_WORD_COUNT = 35  # A passage ends with the sentence that takes it past this.
_MIN_FULL_CV_WORD_COUNT = 12  # A shorter CV is treated as a job title.
_MAX_ROLE_WORD_COUNT = 7
_MAX_ROLE_LOWER_CASE_WORD_COUNT = 1
_MAX_ROLE_FIELD_COUNT = 4  # A role is among this many leading fields of its line.
_MAX_HEADING_WORD_COUNT = 3
_MIN_LINE_COUNT_FOR_HEADINGS = 4  # In a shorter CV, a line such as "Training" is content.
_HEADER_LINE_COUNT = 4  # The leading lines that may hold contact details or open a profile.
_MIN_LOCATION_LIKELIHOOD = 0.8  # At or above this, a line of a title-only CV is a location.

_MARKUP = re.compile(r"^[\s#>*•·=_|:-]+|\*\*|__|[\s*=_|-]+$")
_REDACTION_PLACEHOLDER = re.compile(r"\[(?:email|phone|link|address|date of birth|NI number)\]", re.I)
_PERSON_NAME = re.compile(r"(?:(?:name|cv|curriculum vitae)\W+)?(?:[^\W\d][\w'’.-]*,?(?: |$)){2,4}", re.I)
_FIELD_SEPARATOR = re.compile(r" [-–—|·@/]+ |[,:|(\t]|  +| at | (?=(?:19|20)\d\d)")
# "Chartered accountant with eight years", "I am a primary teacher who"
_PROFILE_OPENING = re.compile(
    r"(?:I(?: am|'m) )?(?:an? )?+(?!former|ex\b)((?:[\w+#/-]+ ){0,4}?[\w+#/-]+)(?: with| who| of| in| and|[,.])", re.I
)
# "12 years' experience", "with eight years in"
_YEARS_OF_EXPERIENCE = re.compile(
    r"\b(?:[89]|[1-4]\d|eight|nine|ten|eleven|twelve|\w{3,5}teen|twenty|thirty)\+? years\W* (?:in|of|as|experience)\b",
    re.I,
)
_LOWER_CASE_WORD_START = re.compile(r"(?<= )(?!of |and |de )[a-z]")
_SOFT_LINE_BREAK = re.compile(r"\n(?=[a-z])")


class CvFeatures(NamedTuple):
    """The parts of a CV that adverts are compared with."""

    roles: list[str]  # Job titles in the CV's order: the headline, and then the most recent.
    passages: list[str]
    seniority: Seniority | None = None


class CvSimilarity(NamedTuple):
    """The similarity of one advert to the CV."""

    value: float  # About 0 for an unrelated occupation, and 1 for the CV's own.
    nearest_part: str  # The role or passage of the CV that is most similar to the advert.
    cv_seniority: Seniority | None  # None if the advert is for a role in which the CV has no experience.


def _is_heading(line: str, section: str) -> bool:
    """Return True if `line` is short, has a term in `section` of ranking_terms.txt, and ends in no occupation."""
    return (
        line.count(" ") < _MAX_HEADING_WORD_COUNT
        and bool(RANKING_TERMS.get_pattern(section, folded=False).search(line))
        and not classification.contains_occupation(line.split()[-1])
    )


def _remove_person_name(lines: list[str]) -> list[str]:
    """Return the non-empty list `lines` without the person's name, of two to four words, that starts its first line.

    The rest of that line is kept, and so is a name that is the only text. A name that contains an occupation, such as
    "Jane Baker", is removed only if a role seems to follow it.
    """
    first_field, *remainder = _FIELD_SEPARATOR.split(lines[0], maxsplit=1)
    is_name = _PERSON_NAME.fullmatch(first_field) and first_field.split()[-1][0].isupper()
    has_more_text = remainder or len(lines) > 1
    precedes_role = len(lines) == 2 or any(map(classification.contains_occupation, lines[1:2] + remainder))
    if is_name and has_more_text and (precedes_role or not classification.contains_occupation(first_field)):
        return remainder + lines[1:]
    return lines


def _extract_content_lines(text: str) -> list[str]:
    """Return the lines of the CV `text` without markup, the name, contact details, headings and non-work sections."""
    lines = [line for raw_line in text.splitlines() if (line := _MARKUP.sub("", raw_line))]
    lines = [line for line in lines if line.lower() not in ("cv", "curriculum vitae", "resume")] or lines
    content_lines, is_in_ignored_section = [], False
    for index, line in enumerate(_remove_person_name(lines) if lines else ()):
        if _is_heading(line, "ignored heading"):
            is_in_ignored_section = True
        elif _is_heading(line, "heading") and len(lines) >= _MIN_LINE_COUNT_FOR_HEADINGS:
            is_in_ignored_section = False
        elif _REDACTION_PLACEHOLDER.search(line) and index < _HEADER_LINE_COUNT:
            fields = _FIELD_SEPARATOR.split(line)
            content_lines += [field.strip() for field in fields if classification.contains_occupation(field)]
        elif not is_in_ignored_section:
            content_lines.append(_REDACTION_PLACEHOLDER.sub("", line).strip())
    return [line for line in content_lines if line]


def _is_role(field: str) -> bool:
    """Return True if `field` is a short, capitalised job title, and neither a bare grade nor a qualification."""
    has_title_form = (
        field[:1].isupper()
        and len(_LOWER_CASE_WORD_START.findall(field)) <= _MAX_ROLE_LOWER_CASE_WORD_COUNT
        and field.count(" ") < _MAX_ROLE_WORD_COUNT
    )
    is_only_grade = RANKING_TERMS.get_pattern("seniority", "grade", folded=False).fullmatch(field)
    return (
        has_title_form
        and not is_only_grade
        and classification.is_job_title(field)
        and not RANKING_TERMS.get_pattern("qualification", folded=False).search(field)
    )


def _iter_roles(lines: list[str]) -> Iterator[str]:
    """Yield the job titles in the CV's `lines`, in order, and at most one for each line.

    A title is one of a line's first four fields, as in "Acme Ltd | Accountant | 2020". In the first four lines it may
    also start a sentence, as in "Chartered accountant with eight years".
    """
    for index, line in enumerate(lines):
        fields = [] if classification.is_sentence(line) else _FIELD_SEPARATOR.split(line)[:_MAX_ROLE_FIELD_COUNT]
        opening_match = _PROFILE_OPENING.match(line) if index < _HEADER_LINE_COUNT else None
        if role := next(filter(_is_role, map(str.strip, fields)), None):
            yield role
        elif opening_match and classification.contains_occupation(opening_match[1].split()[-1]):
            yield opening_match[1]


def _infer_seniority(roles: list[str], text: str) -> Seniority | None:
    """Return the seniority that the first of the job titles `roles` states, if it states one.

    Otherwise return SENIOR if the second role is at least senior or the CV `text` claims 8 or more years of experience,
    or else None.
    """
    levels = [seniority and seniority.level for seniority in map(parse_title_seniority, roles[:2])]
    if levels and levels[0]:
        return levels[0]
    is_senior = max(filter(None, levels), default=0) >= Seniority.SENIOR or _YEARS_OF_EXPERIENCE.search(text)
    return Seniority.SENIOR if is_senior else None


def _split_into_passages(lines: list[str]) -> list[str]:
    """Join `lines` into passages of whole sentences, and return the first `_MAX_PASSAGE_COUNT`.

    A passage ends with the sentence that takes it past `_PASSAGE_WORD_COUNT` words.
    """
    passages = [""]
    for sentence in split_sentences(_SOFT_LINE_BREAK.sub(" ", "\n".join(lines))):
        if passages[-1].count(" ") >= _PASSAGE_WORD_COUNT:
            passages.append("")
        passages[-1] = f"{passages[-1]} {sentence}".strip()
    return passages[:_MAX_PASSAGE_COUNT]


def extract_cv_features(text: str) -> CvFeatures:
    """Return the first six distinct job titles, the passages and the seniority of the redacted CV `text`.

    A CV of under `_MIN_FULL_CV_WORD_COUNT` words is read as a job title: its first line that is not a location is the
    only role. It has one passage if it lists several items, on separate lines or with commas, and otherwise none.
    """
    lines = _extract_content_lines(text)
    if sum(len(line.split()) for line in lines) < _MIN_FULL_CV_WORD_COUNT:
        titles = [
            line
            for line in lines
            if classification.score_location_likelihood(line) < _MIN_LOCATION_LIKELIHOOD
            or classification.contains_occupation(line)
        ]
        is_list = sum(title.count(",") for title in titles) > 1 or len(titles) > 1
        return CvFeatures(titles[:1] or [text], [" ".join(titles)] if is_list else [], _infer_seniority(titles, text))
    distinct_roles: dict[str, str] = {}
    for role in _iter_roles(lines):
        distinct_roles.setdefault(role.lower(), role)
    roles = list(distinct_roles.values())[:_MAX_ROLE_COUNT]
    return CvFeatures(roles, _split_into_passages(lines), _infer_seniority(roles, text))
