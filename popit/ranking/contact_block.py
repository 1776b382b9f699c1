"""Redaction of a CV by its structure: the values of personal labels, and the details in each contact block.

A contact block is the fields around an anchor, up to the nearest section heading, date range or prose. An anchor is the
start of the CV, a contact heading, a phone number, an email address, a labelled detail, or a street with its town.
Removal needs evidence even there, so the name, the headline role and a sidebar's skills remain.
"""

import re
from collections import deque
from itertools import groupby, takewhile

from popit.parsing.cards import classification
from popit.ranking import cv_fields, phone_numbers
from popit.ranking.cv_fields import AddressEvidence, Field, build_term_pattern
from popit.ranking.phone_numbers import PHONE_PLACEHOLDER
from popit.ranking.redaction import ADDRESS_PLACEHOLDER, BIRTH_DATE_PLACEHOLDER

DETAIL_PLACEHOLDER = "[personal detail]"
_CONTACT_PLACEHOLDERS = (PHONE_PLACEHOLDER, "[email]")

_MAX_ANCHOR_DISTANCE_LINE_COUNT = 8
_MAX_JOB_ENTRY_LINE_COUNT = 2  # An employer and its location are at most this far from their date range.
_MAX_ADDRESS_GAP_FIELD_COUNT = 2  # Unrecognised lines inside an address, such as a village and a district.
_MAX_SHORT_VALUE_WORD_COUNT = 4

_PLACEHOLDER_BY_SECTION = {
    "birth label": BIRTH_DATE_PLACEHOLDER,
    "private label": DETAIL_PLACEHOLDER,
    "home label": ADDRESS_PLACEHOLDER,
    "address label": ADDRESS_PLACEHOLDER,
    "personal label": DETAIL_PLACEHOLDER,
    "age label": DETAIL_PLACEHOLDER,
    "contact label": DETAIL_PLACEHOLDER,
    "phone label": PHONE_PLACEHOLDER,
}
_UNAMBIGUOUS_SECTIONS = ("birth label", "private label", "home label")
_BLOCK_ONLY_SECTIONS = ("contact label", "phone label")
# "Nationality: British", "**Passport no.** K1234567", "Date of birth (dd/mm/yyyy)"
_LABEL_PATTERN_BY_SECTION = {
    section: re.compile(
        rf"{build_term_pattern(section)}(?i:\.? (?:no|number|nr)\b)?(?: ?\([^()]{{1,20}}\))?"
        r"(?:$|(?P<separator>[ .*_:=]+)(?P<value>.*))"
    )
    for section in _PLACEHOLDER_BY_SECTION
}
_VALUE_START = re.compile(r"(?:(?:is|the) )?[^\W_a-z]")  # "Leeds" and "1985" after "Born", but not "to lead".
_AGE_VALUE = re.compile(r"[1-8]\d(?: [^\W\d]+){0,2}\.?(?:,? ?\(.*\)|,.*)?")  # "41 (14 March 1985)", but not "11-16".
_AGE_IN_PROSE = re.compile(r"(?P<subject>\bI(?: am|['’]m) (?:an? )?)\d\d[ -]years?[ -](?:old|of age)")
# "Married", "34 ans", "@alex"
_UNLABELLED_DETAIL = re.compile(
    rf"{build_term_pattern('personal status')}(?: with .*)?|\d\d {build_term_pattern('age unit')}(?: \(.*\))?|@[\w.]+"
)
# "27 Heol y Bryn", "Damrak 1", "The Old Rectory"
_FIRST_ADDRESS_LINE = re.compile(
    rf"\d{{1,4}}[a-z]? (?!(?i:years?)\b)\D+|[^\d]+ \d{{1,3}}[a-z]?|.+ {build_term_pattern('building type')}"
)
_COMMA = re.compile(r", ?")


def _parse_label(text: str) -> tuple[str, re.Match[str]] | None:
    """Return the kind and the match of the label that starts `text`, or None if there is none.

    The kind is a section of the word list, such as "birth label" or "phone label". The match has the groups
    `separator` and `value`, which are None if the label is the whole of `text`.
    """
    matches = ((section, pattern.fullmatch(text)) for section, pattern in _LABEL_PATTERN_BY_SECTION.items())
    return next(((section, match) for section, match in matches if match), None)


def _is_private_value(section: str, field: Field, value: str, *, is_delimited: bool) -> bool:
    """Return True if `value`, which follows a label in `field` or is all of `field`, should be redacted.

    `section` is the kind of label, such as "birth label". `is_delimited` is True if a colon or a cell boundary, and not
    only a space, follows the label. Without one, the value needs more evidence, so that "Born to lead" is kept. Always
    False for a phone label, and for a contact label outside a contact block.
    """
    if section == "age label":
        return bool(_AGE_VALUE.fullmatch(value))
    if section in _BLOCK_ONLY_SECTIONS:
        if section == "phone label" or not field.is_in_contact_block:
            return False
        is_other_content = (
            cv_fields.is_prose(value) or cv_fields.describes_work(value) or classification.parse_workplace(value)
        )
        return bool(cv_fields.find_address_evidence(value)) or (is_delimited and not is_other_content)
    if is_delimited:
        return section in _UNAMBIGUOUS_SECTIONS or not cv_fields.is_prose(value)
    is_label_certain = section in _UNAMBIGUOUS_SECTIONS or field.is_in_contact_block
    return is_label_certain and bool(_VALUE_START.match(value)) and not _is_work_field(field)


def _is_work_field(field: Field) -> bool:
    """Return True if `field` is a heading, is in a dated line, or describes work and has no street."""
    if field.is_in_dated_line or cv_fields.is_section_heading(field.text):
        return True
    return cv_fields.describes_work(field.text) and _find_field_evidence(field) < AddressEvidence.STREET


def _find_field_evidence(field: Field) -> AddressEvidence:
    """Return the strongest address evidence among the comma-separated parts of `field`."""
    return cv_fields.find_combined_evidence(_COMMA.split(field.text))


def _redact_cell_value(section: str, field: Field) -> None:
    """Set `field.replacement` to a placeholder if `field`, the cell after a label, is a private value.

    `section` is the kind of that label, such as "birth label". Nothing changes if it is "contact label" or "phone
    label", or if `field` is already a placeholder, or is a heading or work history.
    """
    if section in _BLOCK_ONLY_SECTIONS or field.text.startswith("[") or _is_work_field(field):
        return
    if _is_private_value(section, field, field.text, is_delimited=True):
        field.replacement = _PLACEHOLDER_BY_SECTION[section]


def _redact_labelled_values(fields: list[Field]) -> None:
    """Set `replacement` on each of `fields` that has the private value of a label, such as "Nationality".

    In "Nationality: British", only the value is replaced. A label that is alone in its field takes a later field as its
    value. Several such labels in a row, as in a table's header, are paired in order with the fields that follow.
    """
    pending_sections: deque[str] = deque()
    for field in fields:
        section, match = _parse_label(field.text) or ("", None)
        if match and not match["value"]:
            if field.is_in_contact_block or section not in _BLOCK_ONLY_SECTIONS:
                pending_sections.append(section)
        elif match and _is_private_value(section, field, match["value"], is_delimited=":" in match["separator"]):
            field.replacement = field.text[: match.start("value")] + _PLACEHOLDER_BY_SECTION[section]
            pending_sections.clear()
        elif cv_fields.is_section_heading(field.text):
            pending_sections.clear()
        elif pending_sections:
            _redact_cell_value(pending_sections.popleft(), field)


def _is_boundary(field: Field) -> bool:
    """Return True if `field` ends a contact block: it is unredacted, and is a heading, prose or in a dated line."""
    if field.replacement:
        return False
    return field.is_in_dated_line or cv_fields.is_section_heading(field.text) or cv_fields.is_prose(field.text)


def _is_complete_address(field: Field) -> bool:
    """Return True if `field` has a street and a town or postcode, and nothing that describes work."""
    parts = _COMMA.split(field.text)
    evidence = [cv_fields.find_address_evidence(part) for part in parts] if len(parts) > 1 else []
    return (
        AddressEvidence.STREET in evidence
        and (AddressEvidence.TOWN in evidence or AddressEvidence.POSTCODE in evidence)
        and all(kind or not cv_fields.describes_work(part) for part, kind in zip(parts, evidence, strict=True))
    )


def _expand_line_indexes(line_indexes: set[int], before_count: int, after_count: int) -> set[int]:
    """Return `line_indexes`, with the `before_count` indexes before each and the `after_count` after it."""
    return {index + offset for index in line_indexes for offset in range(-before_count, after_count + 1)}


def _mark_contact_blocks(fields: list[Field]) -> list[list[Field]]:
    """Set `is_in_contact_block` on each of `fields` that is near an anchor, and return those fields, by block.

    An anchor is the first field, a redacted one, a phone or email placeholder, a contact heading, or a complete address
    outside a job entry. A block extends up to 8 lines from an anchor, and stops at a heading, prose or a dated line.
    """
    dated_lines = {field.line_index for field in fields if field.is_in_dated_line}
    job_entry_lines = _expand_line_indexes(dated_lines, _MAX_JOB_ENTRY_LINE_COUNT, _MAX_JOB_ENTRY_LINE_COUNT)

    def is_anchor(field: Field) -> bool:
        return (
            field.index == 0
            or field.replacement is not None
            or field.text in _CONTACT_PLACEHOLDERS
            or cv_fields.is_contact_heading(field.text)
            or (field.line_index not in job_entry_lines and _is_complete_address(field))
        )

    blocks = []
    for is_boundary, group in groupby(fields, _is_boundary):
        candidates = [] if is_boundary else list(group)
        anchor_lines = {field.line_index for field in candidates if is_anchor(field)}
        lines = _expand_line_indexes(anchor_lines, _MAX_ANCHOR_DISTANCE_LINE_COUNT, _MAX_ANCHOR_DISTANCE_LINE_COUNT)
        if block := [field for field in candidates if field.line_index in lines]:
            blocks.append(block)
        for field in block:
            field.is_in_contact_block = True
    return blocks


def _redact_unlabelled_detail(part: str) -> str:
    """Return a placeholder if the whole of `part` is a personal detail, and otherwise `part`.

    A detail is a full date, a long number, a status such as "Married", an age such as "34 ans", or an @handle.
    """
    if cv_fields.FULL_DATE.fullmatch(part):
        return BIRTH_DATE_PLACEHOLDER
    if phone_numbers.is_number_sequence(part):
        return PHONE_PLACEHOLDER
    return DETAIL_PLACEHOLDER if _UNLABELLED_DETAIL.fullmatch(part) else part


def _redact_block_field(field: Field, *, may_be_job_entry: bool) -> None:
    """If `field` has an address or a personal detail, set `field.replacement` to its text with placeholders for them.

    Its comma-separated parts are checked, and those that describe work are kept. A town without a street or postcode is
    kept if `may_be_job_entry` is True, or if the field also describes work.
    """
    if (replacement := _redact_unlabelled_detail(field.text)) != field.text:
        field.replacement = replacement
        return
    parts = _COMMA.split(field.text)
    work_parts = {
        part for part in parts if cv_fields.describes_work(part) and not cv_fields.find_address_evidence(part)
    }
    min_evidence = AddressEvidence.POSTCODE if may_be_job_entry or work_parts else AddressEvidence.TOWN
    redacted_parts: list[str] = []
    for is_work, group in groupby(parts, work_parts.__contains__):
        run = list(group)
        if not is_work and cv_fields.find_combined_evidence(run) >= min_evidence:
            redacted_parts.append(ADDRESS_PLACEHOLDER)
        else:
            redacted_parts += map(_redact_unlabelled_detail, run)
    if redacted_parts != parts:
        field.replacement = ", ".join(redacted_parts)


def _may_be_address_line(field: Field) -> bool:
    """Return True if `field` is short, capitalised and otherwise unrecognised, as a house or village name is."""
    return (
        field.replacement is None
        and field.index > 0  # The first field is the name.
        and len(field.text.split()) <= _MAX_SHORT_VALUE_WORD_COUNT
        and all(word[0].isupper() or word[0].isdigit() for word in (field.text.split()[0], field.text.split()[-1]))
        and not (_parse_label(field.text) or cv_fields.is_contact_heading(field.text) or _is_work_field(field))
    )


def _is_address(field: Field) -> bool:
    """Return True if `field.replacement` ends with the address placeholder."""
    return (field.replacement or "").endswith(ADDRESS_PLACEHOLDER)


def _extend_addresses(block: list[Field]) -> None:
    """Redact the unrecognised lines of each multi-line address in `block`: its first lines, and those inside it."""
    address_indexes = [index for index, field in enumerate(block) if _is_address(field)]
    for index in address_indexes:
        field = block[index]
        _redact_leading_lines(block[max(0, index - 1 - _MAX_ADDRESS_GAP_FIELD_COUNT) : index], field)
        last_part_evidence = cv_fields.find_address_evidence(_COMMA.split(field.text)[-1])
        if last_part_evidence in (AddressEvidence.NONE, AddressEvidence.STREET):
            _fill_address_gap(block[index + 1 : index + 2 + _MAX_ADDRESS_GAP_FIELD_COUNT])


def _redact_leading_lines(preceding_fields: list[Field], address_field: Field) -> None:
    """Redact those of `preceding_fields` that start the address in `address_field`, and the lines in between.

    An address starts with a house number or a building, or with any house name directly before an unnumbered street.
    """
    is_unnumbered_street = (
        cv_fields.find_address_evidence(address_field.text) == AddressEvidence.STREET
        and "," not in address_field.text
        and not any(map(str.isdigit, address_field.text))
    )
    candidates = list(takewhile(_may_be_address_line, reversed(preceding_fields)))
    for line_count, candidate in enumerate(candidates, 1):
        if _FIRST_ADDRESS_LINE.fullmatch(candidate.text) or (is_unnumbered_street and line_count == 1):
            for field in candidates[:line_count]:
                field.replacement = ADDRESS_PLACEHOLDER


def _fill_address_gap(following_fields: list[Field]) -> None:
    """Redact the unrecognised lines, such as a village's name, between an address line and the next contact detail.

    `following_fields` are those after the address line. The leading ones that pass `_may_be_address_line` get the
    address placeholder, but only if the next is redacted, has a label, or is a phone or email placeholder.
    """
    for end_index, field in enumerate(following_fields):
        if field.replacement or field.text in _CONTACT_PLACEHOLDERS or _parse_label(field.text):
            for gap_field in following_fields[:end_index]:
                gap_field.replacement = ADDRESS_PLACEHOLDER
        if not _may_be_address_line(field):
            return


def _redact_block(block: list[Field], *, is_before_dates: bool) -> None:
    """Set `replacement` on the addresses and unlabelled details in `block`, except a name that starts the CV.

    If `is_before_dates` is True, a date range ends the block, so a town in its last lines is kept as an employer's.
    """
    contact_lines = [
        field.line_index
        for field in block
        if field.text in _CONTACT_PLACEHOLDERS or _find_field_evidence(field) >= AddressEvidence.POSTCODE
    ]
    last_certain_line = max([block[-1].line_index - _MAX_JOB_ENTRY_LINE_COUNT, *contact_lines])
    for field in block:
        is_name = field.index == 0 and not any(map(str.isdigit, field.text)) and field.text.count(",") <= 1
        if not (field.replacement or is_name):
            _redact_block_field(field, may_be_job_entry=is_before_dates and field.line_index > last_certain_line)
    _extend_addresses(block)


def _apply_replacements(text: str, fields: list[Field]) -> str:
    """Return `text` with each of its `fields` that has a replacement replaced."""
    for field in reversed(fields):
        if field.replacement:
            text = text[: field.start] + field.replacement + text[field.start + len(field.text) :]
    return text


def redact_by_structure(text: str) -> str:
    """Return the CV `text` with placeholders for its home address, birth date and other personal details.

    The name is kept. Phone numbers and email addresses must already be placeholders.
    """
    text = _AGE_IN_PROSE.sub(rf"\g<subject>{DETAIL_PLACEHOLDER}", text)
    fields = cv_fields.split_into_fields(text)
    _redact_labelled_values(fields)  # These become anchors.
    blocks = _mark_contact_blocks(fields)
    _redact_labelled_values(fields)  # Some labels count only inside a block.
    for block in blocks:
        next_index = block[-1].index + 1
        _redact_block(block, is_before_dates=next_index < len(fields) and fields[next_index].is_in_dated_line)
    return _apply_replacements(text, fields)
