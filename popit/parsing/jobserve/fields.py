"""The elements of a job in JobServe's mail: its links, its label groups and its summary.

A label group is consecutive lines such as `Company:`, `Ref:` and `Posted:`. The summary is the values directly below
the title: location, pay, work type and sometimes company. Any of those may be missing, so each is identified by its
text as well as its position.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from typing import NamedTuple

from popit.mail.html_text import Line
from popit.parsing.attributes import pay
from popit.parsing.cards import classification
from popit.parsing.cards.detection import check_job_count
from popit.parsing.jobserve import links
from popit.store.models import Advert
from popit.text.cleaning import clean_line
from popit.text.labels import Label, LabelSet

MAX_TITLE_LENGTH = 300
_MAX_LABEL_LINE_LENGTH = 300
_MAX_LABEL_VALUE_LENGTH = 100  # Of a value in the table cell after its label.

_SUMMARY_FIELDS = ("salary", "location", "work_type")
_MAX_SUMMARY_VALUE_COUNT = len(_SUMMARY_FIELDS) + 1  # With the company.
_MAX_SUMMARY_LINE_LENGTH = 150
_MAX_SUMMARY_VALUE_LENGTH = 90
_MAX_TEXT_NODE_COUNT = 20  # The number of a line's text nodes that are examined for summary values.
_MAX_LOCATION_WORD_COUNT = 8
_MAX_SHORT_PHRASE_WORD_COUNT = 3

# Each field is an attribute of `Advert`, except `_CONTACT_FIELD`, whose values are discarded.
_CONTACT_FIELD = "contact"
_LABELS = LabelSet(
    {
        "company": "employment (?:business|agency)|company|agency|posted by|advertiser",
        "ref": "(?:job )?ref(?:erence)?",
        "posted": "(?:date )?posted(?: on| date)?",
        _CONTACT_FIELD: "contact|e-?mail|tel|telephone",
    }
)

_WORK_TYPE_TERMS = (
    r"contract|permanent|perm|temporary|temp|freelance|interim|part[ -]time|full[ -]time|fixed[ -]term|ftc"
)
_WORK_TYPE = re.compile(
    r"(?:\d+[ -](?:month|week|year)s? )?"  # "6 month contract"
    rf"(?:{_WORK_TYPE_TERMS}|unspecified|internship|apprenticeship|any)\b"
    r"(?:$|\s*[\d(/,:|–-]"  # "Permanent", "Contract 6 months", "Contract/Temp"
    # "Contract initially 3 months", "Temp to perm", but not "Contract Manager"
    rf"|\s+(?:{_WORK_TYPE_TERMS}|or|to|up|until|initial\w*|long|short|ongoing|rolling|asap|tb[ac]|n/a|not"
    r"|end|min\w*|circa|approx\w*|one|two|three|four|six|nine|twelve|inside|outside|neg\w*)\b)",
    re.I,
)
# "£", "Competitive", "Market rate", "Outside IR35", but not "Market Harborough"
_PAY_TERM = re.compile(
    r"[£€$]|\b(?:gbp|eur|usd|chf|competitive|negotiable|neg|market(?= rel| val| lead|$)|doe|attractive"
    r"|excellent|rates?|salary|benefits|(?:market|day|daily|hourly) rates?|bonus"
    r"|package|not specified|unspecified|tb[acd]|n/a|experience|umbrella|per (?:day|hour|annum))\b|ir ?35",
    re.I,
)
# The first word of "Circa £500" or "Highly competitive"
_PAY_QUALIFIER = re.compile(r"^(?:up ?to|to|circa|c\.?|from|inside|outside|very|highly|max)(?![a-z])\s*", re.I)
# "£500", "€ 70k"
_AMOUNT = re.compile(r"[£€$] ?\d")
# "Featured", "Hot job!"
_BADGE = re.compile(r"(?:featured|new|premium|urgent|sponsored|promoted|top|hot)(?: job)?!?", re.I)
_COMPANY_INDICATOR = re.compile(r"\b(?:ltd|limited|plc|llp|inc|gmbh|recruitment|resourcing)\b", re.I)
# "The role:", "Join us!", "We are hiring."
_PROSE_PUNCTUATION = re.compile(r"[:!?•…]|\.$")
# "Leeds | £500 per day | Contract"
_SEPARATOR = re.compile(r"\s[|·•]\s")
# "Leeds - £500 per day - Contract", "Leeds - Permanent"
_DASHED_SUMMARY = re.compile(rf"(.{{2,60}}?) [-–] (?:(.{{2,80}}?) [-–] )?((?:{_WORK_TYPE_TERMS})\b.{{0,40}})", re.I)


class JobLink(NamedTuple):
    """A link to a job."""

    line_index: int
    job_id: str
    url: str
    text: str  # "" for an image, or for a URL in plain text.


@dataclass(slots=True)
class LabelGroup:
    """The consecutive labels in `lines[start:end]`."""

    start: int
    end: int
    values_by_field: dict[str, str] = field(default_factory=dict)

    def copy_to(self, advert: Advert) -> None:
        """Set each field of `advert` for which the group has a non-empty value."""
        for field_name, value in self.values_by_field.items():
            if value:
                setattr(advert, field_name, value)


def find_job_links(lines: list[Line]) -> list[JobLink]:
    """Return the links to JobServe jobs in `lines`, in order. A job may have several, such as its title and a button.

    Links on one line with the same job and text count once. Raise `MailParseError` if they lead to too many jobs.
    """
    job_links: list[JobLink] = []
    for line_index, line in enumerate(lines):
        # Links on one line that differ only in their tracking parameters count once.
        distinct_links: dict[tuple[str, str], JobLink] = {}
        for url, link_text in line.links.items():
            if job_id := links.get_job_id(url):
                distinct_links.setdefault((job_id, link_text), JobLink(line_index, job_id, url, link_text))
        job_links += distinct_links.values()
    check_job_count(len({link.job_id for link in job_links}))
    return job_links


def starts_with_label(text: str) -> bool:
    """Return True if `text` starts with a label of a label group, such as `Ref:`."""
    return _LABELS.starts_with_label(text)


def find_label_groups(lines: list[Line]) -> list[LabelGroup]:
    """Return each run of labelled `lines`, such as `Company:`, `Ref:` and `Posted:`, as a group, in order.

    The values of contact labels, such as `Tel:`, are discarded. A group that has only those is omitted.
    """
    groups: list[LabelGroup] = []
    pending_field = None  # The field of a label whose value may be in the next table cell.
    for index, line in enumerate(lines):
        if len(line.text) < _MAX_LABEL_LINE_LENGTH and starts_with_label(line.text):
            pending_field = _add_label_line(groups, index, line.text)
        elif pending_field and _may_be_label_value(line):
            groups[-1].values_by_field[pending_field] = line.text
            groups[-1].end = index + 1
            pending_field = None
        elif groups and groups[-1].end == index and _has_email_link(line):
            groups[-1].end = index + 1
        else:
            pending_field = None
    for group in groups:
        group.values_by_field.pop(_CONTACT_FIELD, None)
    return [group for group in groups if group.values_by_field]


def _add_label_line(groups: list[LabelGroup], line_index: int, text: str) -> str | None:
    """Add the labels in `text`, the line at `line_index`, to the last of `groups` or to a new group.

    Return the field of the last label if it has no value, or else None.
    """
    labels = _LABELS.parse_inline(text)
    if not groups or not _is_group_continued(groups[-1], line_index, labels[0].field):
        groups.append(LabelGroup(line_index, line_index))
    groups[-1].values_by_field.update((label.field, label.value) for label in labels)
    groups[-1].end = line_index + 1
    return None if labels[-1].value else labels[-1].field


def _is_group_continued(group: LabelGroup, line_index: int, field_name: str) -> bool:
    """Return True if a label for `field_name` at `line_index` directly follows `group` and repeats no field of it."""
    is_duplicate = field_name in group.values_by_field and field_name != _CONTACT_FIELD
    return group.end == line_index and not is_duplicate


def _may_be_label_value(line: Line) -> bool:
    """Return True if `line` is short, and is neither buttons nor a footer."""
    return (
        len(line.text) < _MAX_LABEL_VALUE_LENGTH
        and not links.is_button_line(line)
        and not classification.is_footer(line.text)
    )


def _has_email_link(line: Line) -> bool:
    return any(url.startswith("mailto:") for url in line.links)


def consume_summary(advert: Advert, lines: list[Line]) -> list[Line]:
    """Set the location, salary, work type and company of `advert` from the leading `lines`, and return the rest.

    `lines` are those below the job's title. Leading badges, such as "Featured", are discarded.
    """
    lines = list(dropwhile(lambda line: _BADGE.fullmatch(line.text), lines))
    if lines:
        lines = [*_split_summary_line(lines[0]), *lines[1:]]
    summary_line_count = _count_summary_lines(lines)
    summary_lines, remaining_lines = lines[:summary_line_count], lines[summary_line_count:]
    _assign_summary_values(advert, [line.text for line in summary_lines])

    # The remaining lines start either with more values or with the description.
    starts_with_work_type = summary_line_count == 1 and bool(advert.work_type)
    is_description_next = (
        advert.work_type and advert.location and remaining_lines and remaining_lines[0].starts_paragraph
    )
    if not is_description_next:
        remaining_lines = _consume_labelled_values(advert, remaining_lines)
    if summary_lines and summary_lines[0].is_heading:
        return remaining_lines  # In this layout, every unlabelled value is a heading.
    return _consume_unlabelled_values(advert, remaining_lines, starts_with_work_type=starts_with_work_type)


def _split_summary_line(line: Line) -> list[Line]:
    """Split `line` into one `Line` for each value, with `is_heading` set, if it is a whole summary.

    An example is "Leeds | £500 per day | Contract". For any other line, return `[line]`.
    """
    for parts in _iter_possible_splits(line):
        values = [part for part in parts if part]
        if _is_summary(values):
            return [Line(value, is_heading=True) for value in values]
    return [line]


def _iter_possible_splits(line: Line) -> Iterator[Sequence[str]]:
    """Yield up to three alternative splits of `line`, each a sequence of parts that may be empty strings.

    The first is at separators such as "|", and the second at element boundaries. The third, at dashes, is only for a
    line such as "Leeds - £500 per day - Contract" that is not a heading.
    """
    yield _SEPARATOR.split(line.text)
    yield [clean_line(node).strip("|·•, ") for node in line.text_nodes[:_MAX_TEXT_NODE_COUNT]]
    if not line.is_heading and (match := _DASHED_SUMMARY.fullmatch(line.text)):
        yield match.groups(default="")


def _is_summary(values: list[str]) -> bool:
    """Return True if `values` are a few short texts, of which one after the first is a work type."""
    if not 1 < len(values) <= _MAX_SUMMARY_VALUE_COUNT:
        return False
    are_short = all(len(value) < _MAX_SUMMARY_VALUE_LENGTH for value in values)
    return are_short and not values[0].endswith(":") and any(map(_is_work_type, values[1:]))


def _count_summary_lines(lines: list[Line]) -> int:
    """Return how many leading `lines` are certainly values of the summary.

    If `lines` start with headings, those count, up to one for each summary field. Otherwise the lines up to and
    including the work type count. The result is then 0 if there is no work type, or prose precedes it.
    """
    candidates = list(takewhile(_may_be_unlabelled_value, lines[:_MAX_SUMMARY_VALUE_COUNT]))
    count_to_work_type = next((count for count, line in enumerate(candidates, 1) if _is_work_type(line.text)), 0)
    headings = list(takewhile(lambda line: line.is_heading, candidates))
    if headings:
        has_company = count_to_work_type == _MAX_SUMMARY_VALUE_COUNT
        return min(len(headings), _MAX_SUMMARY_VALUE_COUNT if has_company else len(_SUMMARY_FIELDS))
    # A work type that follows prose is part of the description.
    if count_to_work_type and any(_is_prose(line.text) for line in candidates[: count_to_work_type - 1]):
        return 0
    return count_to_work_type


def _assign_summary_values(advert: Advert, values: list[str]) -> None:
    """Set the work type, salary, company and location of `advert` from the summary's `values`.

    The work type and the pay are identified by their text. Other values are in the order company, location, pay.
    Only the location overwrites a value that `advert` already has.
    """
    unassigned_values = []
    for value in values:
        if not advert.work_type and _is_work_type(value):
            advert.work_type = value
        elif not advert.salary and _is_pay(value):
            advert.salary = value
        else:
            unassigned_values.append(value)
    if not advert.company and _starts_with_company(unassigned_values, has_salary=bool(advert.salary)):
        advert.company = unassigned_values.pop(0)
    is_single_amount = len(unassigned_values) == 1 and not advert.salary and _AMOUNT.search(unassigned_values[0])
    if unassigned_values and not is_single_amount:
        advert.location = unassigned_values.pop(0)
    if unassigned_values and not advert.salary:
        advert.salary = unassigned_values[0]


def _starts_with_company(values: list[str], *, has_salary: bool) -> bool:
    """Return True if the first of a summary's unassigned `values` is the company. A single value never is.

    It is if it has a word such as "Ltd", or if there are more `values` than the location and the pay need.
    `has_salary` is True if the pay is already known, so only the location needs a value.
    """
    if len(values) <= 1:
        return False
    unset_field_count = 1 if has_salary else 2
    return len(values) > unset_field_count or bool(_COMPANY_INDICATOR.search(values[0]))


def _consume_labelled_values(advert: Advert, lines: list[Line]) -> list[Line]:
    """Set the salary, location and work type of `advert` from leading `lines` such as `Location: Leeds`.

    Return the remaining lines, from the first that is too long, has no such label, or labels a field that is already
    set. A value may be on the line after its label, as in a table.
    """
    while lines and len(lines[0].text) <= _MAX_SUMMARY_LINE_LENGTH:
        label = _parse_summary_label(lines[0].text)
        if not label or getattr(advert, label.field):
            break
        value, lines = label.value, lines[1:]
        if not value and lines and _may_be_summary_label_value(lines[0].text):
            value, lines = lines[0].text, lines[1:]
        setattr(advert, label.field, value or None)
    return lines


def _consume_unlabelled_values(advert: Advert, lines: list[Line], *, starts_with_work_type: bool) -> list[Line]:
    """Set the pay and location of `advert`, if unset, from leading `lines` that resemble them. Return the other lines.

    A line can be the location only while `advert` has no pay or work type. `starts_with_work_type` is True if the
    summary so far is only the work type, and then a line of up to three words can be the location too.
    """
    for index, line in enumerate(lines):
        is_first_value = not (advert.location or advert.salary or advert.work_type)
        is_location_expected = is_first_value or (starts_with_work_type and _is_short_phrase(line.text))
        if not advert.salary and _is_pay(line.text):
            advert.salary = line.text
        elif not advert.location and is_location_expected and _may_be_location(line.text):
            advert.location = line.text
        else:
            return lines[index:]
    return []


def _parse_summary_label(text: str) -> Label | None:
    """Parse a line such as `Salary: £50,000` as a label for the pay, location or work type, or return None."""
    label = classification.parse_field_label(text)
    return label if label and label.field in _SUMMARY_FIELDS else None


def _may_be_unlabelled_value(line: Line) -> bool:
    """Return True if `line` is short enough to be in a job's summary, and has no pay, location or work type label."""
    return len(line.text) <= _MAX_SUMMARY_LINE_LENGTH and not _parse_summary_label(line.text)


def _may_be_summary_label_value(text: str) -> bool:
    """Return True if `text` is short enough to be a label's value, and has no pay, location or work type label."""
    return len(text) < _MAX_LABEL_VALUE_LENGTH and not _parse_summary_label(text)


def _is_work_type(text: str) -> bool:
    """Return True if `text` starts with a work type: "Permanent" or "6 month contract", but not "Contract Manager"."""
    return bool(_WORK_TYPE.match(text))


def _is_pay(text: str) -> bool:
    """Return True if `text` is short and starts with pay, such as "Up to £500 per day" or "Competitive".

    A location such as "Market Harborough", or a sentence that only mentions pay later, gives False.
    """
    if len(text) >= _MAX_SUMMARY_VALUE_LENGTH:
        return False
    unqualified_text = _PAY_QUALIFIER.sub("", text)
    if not (_PAY_TERM.match(unqualified_text) or unqualified_text[:1].isdigit()):
        return False
    return bool(pay.contains_pay(text) or (_is_short_phrase(text) and _PAY_TERM.search(text)))


def _may_be_location(text: str) -> bool:
    """Return True if `text` has few words and none of the punctuation of prose."""
    return len(text.split()) <= _MAX_LOCATION_WORD_COUNT and not _PROSE_PUNCTUATION.search(text)


def _is_prose(text: str) -> bool:
    """Return True if `text` is a sentence and is not a pay line."""
    return classification.is_sentence(text) and not _is_pay(text)


def _is_short_phrase(text: str) -> bool:
    """Return True if `text` has at most `_MAX_SHORT_PHRASE_WORD_COUNT` words."""
    return len(text.split()) <= _MAX_SHORT_PHRASE_WORD_COUNT
