"""Segmentation of a CV into fields, and the predicates that classify a field's text.

A field is a line, a table cell, or the text between two separators such as bullets. A label and its value are therefore
adjacent fields in a Markdown table, in a .docx table and in a PDF.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from popit.parsing.attributes import skills
from popit.parsing.cards import classification
from popit.text.patterns import MONTH_PREFIX, UK_INWARD_CODE, UK_OUTWARD_CODE
from popit.text.vocabulary import ALERT_TERMS, CV_TERMS, RANKING_TERMS

_MAX_HEADING_WORD_COUNT = 3
_MAX_ADDRESS_PART_WORD_COUNT = 9
_MIN_PROSE_LOWER_CASE_WORD_COUNT = 6
_MIN_LOCATION_LIKELIHOOD = 0.8


def build_term_pattern(*sections: str) -> str:
    """Return a case-insensitive pattern that matches any term in `sections` of cv_terms.txt as whole words."""
    return f"(?i:{CV_TERMS.get_pattern(*sections, folded=False).pattern})"


_PLACEHOLDER = r"\[(?:email|phone|link)\]"
_INLINE_LABEL = build_term_pattern("birth label", "private label", "personal label", "age label", "phone label")
_SEPARATOR = re.compile(
    r"[|•·;\u2190-\u2bff\ue000-\uf8ff\U0001f000-\U0001faff]"  # Bullets, icon fonts and emoji.
    r"| [/–—-] "
    r"|(?<=[^\W\d]{5})\. "  # The end of a sentence, and not of an abbreviation.
    rf"|(?={_PLACEHOLDER})|(?<=\[email\]|\[phone\])|(?<=\[link\])"
    rf"|(?<=[^\W_]|[,)]) (?=\**[A-Z][^:]{{0,30}}:)(?=\**{_INLINE_LABEL}\** ?:)"  # "Sex: Male Nationality: British"
    rf"|, (?={_INLINE_LABEL} ?:|(?i:born|dob|age) )"
    rf"|(?:,| with|(?= \()) (?=\(?[^,()]{{0,30}}?{build_term_pattern('eligibility')})"  # "British (SC cleared)"
)
_MARKUP_CHARACTERS = " *_>,:-–\ufe0f"
_MARKDOWN_HEADING_MARKER = re.compile(r"#+ ")

_YEAR = r"(?:19|20)\d\d"
# "2019 - 2021", "03/2019 to present", "2018-21", "02/2019 a 08/2023", "since 2019"
_DATE_RANGE = re.compile(
    rf"\b{_YEAR} ?(?:[–—-]|to|bis) ?(?:(?:\w{{1,9}}[ ./]){{0,2}}{_YEAR}\b|\d\d\b(?![./-]\d)|[^\W\d])"
    rf"|\b{_YEAR} [^\W\d]{{1,5}} (?:\w{{1,9}}[ ./]){{0,2}}{_YEAR}\b"
    rf"|\b(?:since|seit|depuis) (?:\w+[ ./])?{_YEAR}\b",
    re.I,
)
_MONTH = rf"(?:\d\d?|{MONTH_PREFIX}[a-z]*)"
_YEAR_OR_MONTH = re.compile(rf"(?:{_MONTH}[ ./])?{_YEAR}", re.I)
# "14/03/85", "14th March 1985", "March 14, 1985", "1985-03-14"
FULL_DATE = re.compile(
    rf"\d\d?(?:st|nd|rd|th)?[ ./-]{_MONTH}[ ./-](?:19|20)?\d\d|{_MONTH} \d\d?,? {_YEAR}|{_YEAR}[./-]\d\d[./-]\d\d", re.I
)

_HOUSE_NUMBER = re.compile(r"\d{1,4}(?: ?[a-z]{1,3})?")
_STREET_TYPE = build_term_pattern("street type")
# "Otley Road", "12 high st."
_ENGLISH_STREET = re.compile(rf"(?:[A-Z]\S* (?:[A-Z]\S* ){{0,3}}(?=[A-Z])|\d\S* (?:\S+ ){{1,4}}){_STREET_TYPE}\.?")
# "Via Garibaldi", "Hauptstraße", "Flat"
_ADDRESS_WORD = re.compile(
    rf"{build_term_pattern('address word')}|\w(?i:{'|'.join(CV_TERMS.sections['street suffix'])})\b"
)
_NUMERIC_POSTCODE = rf"(?!{_YEAR}\b|\d+000\b)(?:\d{{4,6}}(?:-\d{{3,4}})?|\d{{2,3}}[ -]\d{{2,4}})"
_TOWN = r"[^\W\d_a-z][^\W\dA-Z]+(?:[ -][^\W\d]+){0,3}"
# "WR8 0QA", "3511 AB Utrecht". The letters of these may spell a skill or a company suffix.
_LETTERED_POSTCODE = re.compile(rf"(?i:{UK_OUTWARD_CODE} {UK_INWARD_CODE})|{_NUMERIC_POSTCODE} [A-Z]{{2}} {_TOWN}")
_POSTCODE = re.compile(
    rf".*\b(?i:{UK_OUTWARD_CODE} ?{UK_INWARD_CODE})"  # "Leeds LS1 4AB"
    r"|.*\b(?:[A-Z]\d[A-Z] ?\d[A-Z]\d|[A-Z]\d[\dW] [A-Z\d]{4})"  # Canadian and Irish: "K1A 0B1", "D02 X285"
    r"|(?:.* )?(?:[A-Z]{2} \d{5}(?:-\d{4})?|(?:NSW|VIC|QLD|TAS|ACT|WA|SA|NT) \d{4})"  # American and Australian
    rf"|(?:[A-Z]{{1,2}}-)?{_NUMERIC_POSTCODE}(?: ?[A-Z]{{2}})? {_TOWN}"  # "20121 Milano", "1012 LG Amsterdam"
    rf"|{_TOWN}[ -](?:\d{{5,6}}|\d{{3}}-\d{{4}})"  # "Singapore 560123"
    r"|(?!\d+000\b)\d{5,6}"
)


class AddressEvidence(IntEnum):
    """The strongest sign that a text is part of a postal address."""

    NONE = 0
    TOWN = 1  # Or a region or a country.
    POSTCODE = 2
    STREET = 3


@dataclass
class Field:
    """A span of a CV, without its surrounding markup."""

    text: str
    index: int
    start: int  # Its offset in the CV.
    line_index: int
    is_in_dated_line: bool  # Its line has a date range, so is work history or education.
    is_in_contact_block: bool = False
    replacement: str | None = None  # The redacted form of `text`.


def split_into_fields(text: str) -> list[Field]:
    """Split the CV `text` into fields: its lines, table cells and spans between separators such as bullets, in order.

    Each is stripped of surrounding markup. One with no letter or digit is omitted.
    """
    fields: list[Field] = []
    for line_index, line_match in enumerate(re.finditer(".+", text)):
        line, offset = line_match[0], 0
        has_date_range = bool(_DATE_RANGE.search(line))
        for raw_field in _SEPARATOR.split(_MARKDOWN_HEADING_MARKER.sub("|", line)):
            field_text = raw_field.strip(_MARKUP_CHARACTERS)
            if any(map(str.isalnum, field_text)):
                offset = line.index(field_text, offset)
                fields.append(Field(field_text, len(fields), line_match.start() + offset, line_index, has_date_range))
                offset += len(field_text)
    return fields


def is_contact_heading(text: str) -> bool:
    """Return True if `text` is a heading such as "Personal details"."""
    return bool(CV_TERMS.get_pattern("contact heading", folded=False).fullmatch(text))


def is_section_heading(text: str) -> bool:
    """Return True if `text` is a heading such as "Work experience", other than a contact heading or the CV's title."""
    patterns = (
        RANKING_TERMS.get_pattern("heading", "ignored heading", folded=False),
        CV_TERMS.get_pattern("section heading", folded=False),
    )
    return (
        len(text.split()) <= _MAX_HEADING_WORD_COUNT
        and any(pattern.search(text) for pattern in patterns)
        and not is_contact_heading(text)
        and not re.search(r"\d|\b(?:cv|vitae|resume|contact)\b", text, re.I)
    )


def is_prose(text: str) -> bool:
    """Return True if `text` has too many lower-case words to be a contact detail."""
    return sum(word.isalpha() and word.islower() for word in text.split()) >= _MIN_PROSE_LOWER_CASE_WORD_COUNT


def describes_work(text: str) -> bool:
    """Return True if `text` names an occupation, a skill or a company, or is a year or a month with its year."""
    return (
        classification.contains_occupation(text)
        or bool(skills.find_skills(text))
        or ALERT_TERMS.contains_phrase("company indicator", text)
        or bool(_YEAR_OR_MONTH.fullmatch(text))
    )


def find_address_evidence(part: str) -> AddressEvidence:
    """Return whether `part`, a text with no comma, looks like an address's STREET, POSTCODE or TOWN, or else NONE."""
    if not part or len(part.split()) > _MAX_ADDRESS_PART_WORD_COUNT:
        return AddressEvidence.NONE
    has_number = any(map(str.isdigit, part))
    # "7 Ruby Close" and "Baker Street" are streets, but "Google Drive" is a skill.
    if _ENGLISH_STREET.fullmatch(part) and (has_number or not _is_false_street(part)):
        return AddressEvidence.STREET
    if part.startswith(("Co. ", "County ")) and len(part.split()) == 2 and not describes_work(part.split()[1]):
        return AddressEvidence.TOWN
    if _LETTERED_POSTCODE.fullmatch(part):
        return AddressEvidence.POSTCODE
    if describes_work(part):
        return AddressEvidence.NONE
    if has_number and _ADDRESS_WORD.search(part):
        return AddressEvidence.STREET
    if _POSTCODE.fullmatch(part):
        return AddressEvidence.POSTCODE
    if part[0].isdigit() or re.search(_YEAR, part):
        return AddressEvidence.NONE
    is_location = part.endswith("shire") or classification.score_location_likelihood(part) >= _MIN_LOCATION_LIKELIHOOD
    return AddressEvidence.TOWN if is_location and not classification.parse_workplace(part) else AddressEvidence.NONE


def find_combined_evidence(parts: list[str]) -> AddressEvidence:
    """Return the strongest `find_address_evidence` of `parts`, the comma-separated parts of a text (at least one).

    STREET is the strongest, then POSTCODE, then TOWN. A part that is a house number is also tried together with each
    adjacent part, as in "8 bis, rue Verte".
    """
    joined_parts = [" ".join(pair) for pair in pairwise(parts) if any(map(_HOUSE_NUMBER.fullmatch, pair))]
    return max(map(find_address_evidence, parts + joined_parts))


def _is_false_street(text: str) -> bool:
    """Return True if `text`, which ends with a street type, has a skill or a non-address term: "Month End Close"."""
    return bool(skills.find_skills(text)) or CV_TERMS.contains_phrase("false street", text)
