"""Parsing one vacancy from free text: a recruiter's mail, or an advert that the user pasted."""

import logging
import re
from itertools import chain, takewhile

from popit.mail import html_text
from popit.mail.html_text import Line
from popit.mail.urls import split_url
from popit.parsing.attributes import extraction
from popit.parsing.boards import BoardRegistry
from popit.parsing.cards import classification, fragments
from popit.parsing.cards.classification import TextType
from popit.store.models import Advert

logger = logging.getLogger(__name__)

_OPENING_LINE_COUNT = 25  # The title, location and pay are searched for in this many lines.
_HEADING_LINE_COUNT = 5
_MAX_TITLE_LENGTH = 120
_MAX_COMPANY_LENGTH = 50
_MIN_PITCH_COUNT_WITHOUT_ATTRIBUTES = 2
_AGENCY_PITCHES = {"my client", "our client"}  # One of these counts as that many.
_VACANCY_FIELDS = {"job_title", "location", "salary"}  # A mail that labels all of these needs no pitch.

_VACANCY_NOUN = r"(?:role|contract|opportunity|position|vacancy|opening|job|requirement|assignment|gig)"
# Phrases with which a recruiter proposes a job.
_PITCH = re.compile(
    rf"""
      \b(?:my|our|a)\ client\b
    | \b(?:i|we)(?:\ am|\ are|'m|'re)\ (?:\w+\ )?
      (?:recruiting|hiring|resourcing|working\ (?:with|on)|looking\ for\ an?)\b
    | \b(?:i|we)(?:\ have|'ve)\ (?:\w+\ )?an?\ [^.?!\n]{{0,80}}{_VACANCY_NOUN}
    | \b(?:would|might|are)\ you\ (?:be\ )?(?:interested|open|available|keen)\b
    | \bif\ (?:you(?:'re|\ are)\ |this\ is\ of\ )?interest | \bput\ you\ forward
    | \b(?:send|share|forward)\ (?:\w+\ ){{0,4}}(?:cv|resume|job\ description|job\ spec)
    | \b(?:came\ across|saw|found|reviewed)\ your\ (?:\w+\ )?(?:profile|cv|resume|details)
    """,
    re.VERBOSE,
)
# "recruiting for a Senior Data Engineer to join", "a Ward Sister role". It stops at the end of a sentence.
_CAPITALIZED_PHRASE = r"((?:(?<!\w{4}\. )[A-Z.][\w+#./-]*(?: (?:of|and|&))? ?){1,7})"
_TITLE_IN_SENTENCE = re.compile(
    rf"\b(?:for|seeking|hiring|recruiting|needs?|as|have|got) an? (?:[a-z-]+ ){{0,3}}{_CAPITALIZED_PHRASE}"
)
_LOCATION_IN_SENTENCE = re.compile(r"\b(?:in|near) ((?:[A-Z][\w'-]+ ?){1,3})")
_SECTION_HEADING = re.compile(r"about|job|the role|description|overview|summary|responsib|requirements", re.I)
_SUBJECT_SEPARATOR = re.compile(r" [-–—|/] |[:,|]| (?:in|at|with) (?=[A-Z])")
# "New Data Engineer role", "Urgent - Ward Sister required"
_TITLE_AFFIX = re.compile(
    rf"^(?:(?:re|new|urgent|exciting|hiring|an?)\b\W*)+| (?:{_VACANCY_NOUN}|required|needed|wanted|available)\b.*$",
    re.I,
)
_SUBJECT_SEPARATOR_OUTSIDE_RANGE = re.compile(r"(?<![\dkK]) [-–|] | [-–|] (?![£$€\d])")  # Not in "£500 - £600".
_JOB_WORD = re.compile(rf"\b{_VACANCY_NOUN}|\b(?:hiring|recruiting|cv)\b", re.I)


def find_pitches(text: str) -> list[str]:
    """Return, in lower case, the phrases in `text` that propose a job to its recipient, such as "my client"."""
    return _PITCH.findall(text.lower().replace("’", "'"))


def parse_recruiter_mail(subject: str, lines: list[Line], *, is_pitch: bool = False) -> Advert | None:
    """Return the vacancy in the mail with `subject` and body `lines`, ignoring its signature and history, or None.

    The mail needs a title, and either a pitch (see `find_pitches`) or labels for its title, location and salary.
    `is_pitch` waives the second condition. Unless it states pay or an IR35 status, it also needs a word such as "role",
    and one of these: a location, a workplace, a work type, two pitches, or "my client" or "our client".
    Raise `MailParseError` if the description is too long.
    """
    lines = [line for line in _strip_signature_and_history(lines) if not classification.is_greeting(line.text)]
    opening_lines = lines[:_OPENING_LINE_COUNT]
    pitches = find_pitches(" ".join(line.text for line in lines))
    if not (pitches or is_pitch) and not _extract_labelled_fields(opening_lines).keys() >= _VACANCY_FIELDS:
        logger.debug("No vacancy in free text: it has no pitch, and does not label a title, location and salary")
        return None
    labelled_fields = _extract_labelled_fields(lines)
    title = labelled_fields.get("job_title")
    if not classification.contains_occupation(title or ""):
        title = _find_title(subject, opening_lines)
    if not title:
        logger.debug("No vacancy in free text: it has the pitches %.200r, but no title", pitches)
        return None
    advert = _build_advert(title, subject, lines, labelled_fields)
    has_attribute = any((advert.pay, advert.location, advert.ir35, advert.workplace, advert.work_type))
    has_job_word = bool(_JOB_WORD.search(f"{subject} {advert.description}"))
    has_clear_pitch = len(pitches) >= _MIN_PITCH_COUNT_WITHOUT_ATTRIBUTES or not _AGENCY_PITCHES.isdisjoint(pitches)
    is_vacancy = (has_attribute and (has_job_word or advert.ir35 or advert.pay)) or (has_job_word and has_clear_pitch)
    logger.debug(
        "%s in free text: title %.80r; pitches %.200r; has an attribute %s; has a job word %s",
        "A vacancy" if is_vacancy else "No vacancy",
        title,
        pitches,
        has_attribute,
        has_job_word,
    )
    return advert if is_vacancy else None


def parse_pasted_advert(lines: list[Line], registry: BoardRegistry) -> Advert | None:
    """Return the advert in the pasted `lines`, or None if they have no text.

    The title defaults to the first line. `job_url` is the public URL of the first link to a job on a board in
    `registry`, or else the first http(s) link, with `link_is_personal` set. Raise `MailParseError` if the text exceeds
    the limit for a description.
    """
    text_lines = [line for line in lines if line.text]
    if not text_lines:
        return None
    heading = text_lines[0].text[:_MAX_TITLE_LENGTH]
    subject = heading if len(text_lines) == 1 else ""  # A single line is split into fields, as a subject is.
    labelled_fields = _extract_labelled_fields(lines)
    title = labelled_fields.get("job_title") or _find_title(subject, text_lines[:_OPENING_LINE_COUNT])
    advert = _build_advert(title or heading, subject, lines, labelled_fields)
    advert.company = advert.company or _find_company(advert, text_lines)
    urls = [url for line in lines for url in line.links if split_url(url).hostname]
    if board := registry.find_by_links(urls):
        logger.debug("Board: %s, by a job link in the pasted advert", board.name)
        advert.job_url = board.find_public_url(urls)
    elif urls:
        advert.job_url, advert.link_is_personal = urls[0], True
    return advert


def _find_company(advert: Advert, lines: list[Line]) -> str | None:
    """Return the company name in the line above or below the title of `advert` in `lines`, or None.

    Only the first five lines, up to any sentence, are searched, and one of them must equal the title. Locations and
    section headings don't count. The result is None if there are several names, or the name is too long.
    """
    heading = list(takewhile(lambda line: not classification.is_sentence(line.text), lines[:_HEADING_LINE_COUNT]))
    title_index = next((index for index, line in enumerate(heading) if line.text == advert.job_title), None)
    if title_index is None:
        return None
    neighbours = [*heading[max(0, title_index - 1) : title_index], *heading[title_index + 1 : title_index + 2]]
    names = [
        fragment.text
        for fragment in fragments.split_into_fragments(neighbours)
        if fragment.text_type == TextType.NAME
        and not fragment.field
        and not classification.is_headline(fragment.text)
        and not _SECTION_HEADING.match(fragment.text)
        and classification.score_location_likelihood(fragment.text) < classification.LocationScore.PROBABLE
    ]
    return names[0] if len(names) == 1 and len(names[0]) <= _MAX_COMPANY_LENGTH else None


def _strip_signature_and_history(lines: list[Line]) -> list[Line]:
    """Return `lines` up to the sign-off or the quoted history. A forward may be entirely quoted, and is then kept."""
    is_all_quoted = all(line.is_quoted for line in lines if line.text)
    first_line, *later_lines = (lines if is_all_quoted else html_text.strip_quoted_history(lines)) or [Line("")]
    return [first_line, *takewhile(lambda line: not classification.is_sign_off(line.text), later_lines)]


def _build_advert(title: str, subject: str, lines: list[Line], labelled_fields: dict[str, str]) -> Advert:
    """Return the advert in `subject` and `lines`, with all of `lines` as its description and its attributes extracted.

    Its title is `title`. For other fields, `labelled_fields`, the labelled values in `lines` by field name, override
    any inferred value. A single amount of pay in `subject` is widened to the description's range, if that includes it.
    Raise `MailParseError` if the description is too long.
    """
    opening_lines = lines[:_OPENING_LINE_COUNT]
    advert = Advert(
        job_title=title,
        company=labelled_fields.get("company"),
        location=labelled_fields.get("location") or _find_location(subject, opening_lines),
        salary=labelled_fields.get("salary") or _find_pay_text(subject, opening_lines),
        work_type=labelled_fields.get("work_type"),
        ref=labelled_fields.get("ref"),
        description=html_text.join_lines(lines) or None,
    )
    extraction.extract_attributes_within_limit(advert)
    if advert.pay and advert.pay.min == advert.pay.max and advert.salary and advert.salary in subject:
        _widen_pay_to_range(advert)
    return advert


def _widen_pay_to_range(advert: Advert) -> None:
    """Set `advert.pay` to its description's pay, if that range includes it and has the same currency and period."""
    pay = advert.pay
    stated = extraction.extract_attributes(Advert(description=advert.description, location=advert.location)).pay
    if not (pay and pay.max and stated and stated.min and stated.max):
        return
    if (stated.currency, stated.period) == (pay.currency, pay.period) and stated.min <= pay.max <= stated.max:
        advert.pay = stated


def _extract_labelled_fields(lines: list[Line]) -> dict[str, str]:
    """Return the first value in `lines` for each kind of label, such as {"salary": "£600"} for "Rate: £600".

    The keys are "job_title", "company", "location", "salary", "work_type", "ref" and, for any other known label such as
    "Closing date", "other". "in Leeds" counts as a labelled location.
    """
    values: dict[str, str] = {}
    for fragment in fragments.split_into_fragments([line for line in lines if line.text]):
        if fragment.field:
            values.setdefault(fragment.field, fragment.text)
    return values


def _find_title(subject: str, lines: list[Line]) -> str | None:
    """Return the first job title in `subject` or `lines`, or None.

    The parts of `subject` are tried first, then whole lines, and then phrases such as "recruiting for a Data Engineer".
    A one-word title, such as "DevOps", is replaced by a later, longer one that starts with it.
    """
    subject_parts = (_TITLE_AFFIX.sub("", part.strip()) for part in _SUBJECT_SEPARATOR.split(subject))
    short_lines = (line.text for line in lines if len(line.text) < _MAX_TITLE_LENGTH)
    phrases = (phrase.strip(" .") for line in lines for phrase in _TITLE_IN_SENTENCE.findall(line.text))
    titles = filter(classification.is_job_title, chain(subject_parts, short_lines, phrases))
    first_title = next(titles, None)
    if first_title and " " not in first_title:
        return next((title for title in titles if title.startswith(f"{first_title} ")), first_title)
    return first_title


def _find_location(subject: str, lines: list[Line]) -> str | None:
    """Return the first known location, or workplace such as "Remote", in `subject` or `lines`, or None.

    The parts of `subject` are tried first, then the values in `lines` that are not prose, and then the capitalised
    words after "in" or "near" in any line.
    """
    candidates = [part.strip() for part in _SUBJECT_SEPARATOR.split(subject)]
    candidates += [
        fragment.text
        for fragment in fragments.split_into_fragments([line for line in lines if line.text])
        if fragment.text_type != TextType.PROSE
    ]
    candidates += [phrase.strip() for line in lines for phrase in _LOCATION_IN_SENTENCE.findall(line.text)]
    return next(
        (
            text
            for text in candidates
            if classification.score_location_likelihood(text) == classification.LocationScore.CERTAIN
            or (", " in text and classification.is_place_name(text))
        ),
        None,
    )


def _find_pay_text(subject: str, lines: list[Line]) -> str | None:
    """Return the first part of `subject`, or else the first whole line, that states pay and is no sentence, or None.

    `subject` is split at a spaced dash or "|", except within a range such as "£500 - £600".
    """
    for text in (*_SUBJECT_SEPARATOR_OUTSIDE_RANGE.split(subject), *(line.text for line in lines)):
        if classification.classify_text(text) == TextType.PAY and not classification.is_sentence(text):
            return text
    return None
