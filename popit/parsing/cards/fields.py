"""Extraction of an advert's fields from each card of one layout.

Most fields follow from a label or a text type. The company and the location are both names, so the cards vote on
which slot holds each: a known town on one card identifies the location on the others.
"""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from popit.mail.html_text import Line
from popit.parsing.cards import classification
from popit.parsing.cards.classification import LIKELY_LOCATION_THRESHOLD, LocationScore, TextType
from popit.parsing.cards.fragments import TRUNCATION_MARKER, Fragment, split_into_fragments
from popit.parsing.cards.segmentation import CardSpan, classify_line
from popit.store.models import Advert


class _Vote:
    """The weights and thresholds of the vote for the company and location slots.

    A slot's location score and position are means over the cards that have the slot.
    """

    MARKUP_HINT_WEIGHT = 1  # Added to a location score for a location's icon or class, subtracted for a company's.
    MIN_SLOT_FREQUENCY = 1 / 3  # A slot that a smaller fraction of the cards have is not a candidate.

    MIN_LOCATION_SCORE = 0.25  # Of the location slot.
    WORKPLACE_SCORE_CAP = 0.3  # For a slot that only holds workplaces ("Hybrid"), so that a slot of towns wins.
    LOCATION_POSITION_DIVISOR = 20  # Position only separates location slots with similar scores.
    MAX_FALLBACK_LOCATION_WORD_COUNT = 4  # For a slot that is the location only because it follows the company.

    MAX_COMPANY_LOCATION_SCORE = 0.6  # The company slot's location score is below this.
    MIN_COMPANY_SCORE = -0.6  # The company slot's company score is above this.
    COMPANY_POSITION_PENALTY = 0.5  # For each name that precedes the slot.
    LONG_NAME_PENALTY = 2  # Multiplied by the fraction of names that exceed MAX_COMPANY_WORD_COUNT.
    MAX_COMPANY_WORD_COUNT = 10

    MIN_SPLIT_RATIO = 0.5  # The fraction of the cards that must support splitting their names or titles.


_MIN_SNIPPET_LENGTH = 60  # An unassigned name of this length is part of the description.
_PLAIN_TEXT_WRAP_LENGTH = 60  # In plain text, a longer title may continue on the next line.
_MIN_TRAILING_BADGE_LENGTH = 3  # A shorter text node at the end of a title is part of the title.
_MAX_TITLE_SUFFIX_COUNT = 2  # A company and a location.
_TITLE_SUFFIX_STYLE_ID = 1  # Any constant will do: the suffixes of all titles must share their slots.

_TITLE_BADGE_TYPES = (TextType.BADGE, TextType.AGE)

_VALID_NAME = re.compile(r"[^£$€]{1,100}")
# A short text with one of these states a term of the job: "100% remote within the UK".
_JOB_TERM = re.compile(r"\b(?:remote|hybrid|on.?site|sponsorship|clearance|cleared|ir35)\b", re.I)
_SUBDIVISION = re.compile(
    r"(?:School|Faculty|Division) of |Department of (?![A-Z]\w+ and |Health|Defen|Educ|Justice|State)"
)
_DASHED_PAIR = re.compile(r"(.+) [-–] (.+)")
# A company and a location in one name, in order of preference.
_PAIR_PATTERNS = (
    _DASHED_PAIR,
    re.compile(r"(.+?) in (.+)"),
    re.compile(r"(.+?), (?!Inc\b|LLC|Ltd)(.+)"),
    re.compile(r"(.+) \((.+)\)"),
)
_MARKUP_HINT_WEIGHTS = {
    re.compile(r"locat|\bpin\b|marker|\bcity\b|\bmap\b|\bplace\b|\bort\b|standort"): _Vote.MARKUP_HINT_WEIGHT,
    re.compile(r"compan|employer|building|recruiter|advertiser|organi[sz]ation|firma"): -_Vote.MARKUP_HINT_WEIGHT,
}
# A phrase in sentence case that does not end in a connector, as "Head of" does, or an exclamation.
_SLOGAN = re.compile(
    r"\W*[A-Z][\w'’]*(?: [a-z][\w'’]*)+(?<! of)(?<! and)(?<! for)(?<! in)(?<! to)(?<! de)\W*|.{2,30}!\W*"
)
# "1. ", "- ", "*Tester*"
_LIST_MARKUP = re.compile(r"^(?:\d{1,2}[.)]|[-*•>#]+) |^\*+|\*+$")
# "Leeds (Hybrid)"
_LOCATION_WITH_WORKPLACE = re.compile(r"(.+) \(([^()]+)\)")
# "Tester at Acme - Leeds"
_TITLE_SEPARATOR = re.compile(r" (?:at|@|bei|chez) | [-–—|·•] ")
_COMPANY_SEPARATOR = re.compile(" (?:at|@) ")

# The `style_id` of a name, and its index among the card's names in that style.
_Slot = tuple[int, int]


class Assignment(NamedTuple):
    """The value that was chosen as a card's company or location, and the reason, for the log."""

    text: str | None
    rule: str
    location_score: float | None = None  # The score that the rule used, if any.

    def __str__(self) -> str:
        """Return the quoted text, then the rule and any location score in parentheses, for the log."""
        score_text = (
            "" if self.location_score is None else f", likelihood of being a location {self.location_score:.2f}"
        )
        return f"{self.text!r:.80} ({self.rule}{score_text})"


_UNASSIGNED = Assignment(None, "no candidate")


class Card(NamedTuple):
    """A parsed card, which is not necessarily a job."""

    advert: Advert  # Its `job_url` is not set.
    span: CardSpan
    fragments: list[Fragment]
    urls: list[str]  # The most likely link to the job is first.
    company_assignment: Assignment
    location_assignment: Assignment

    @property
    def title(self) -> str:
        return self.advert.job_title or ""

    def has_text_type(self, text_type: TextType) -> bool:
        """Return True if any of the card's fragments, which exclude its title, is of `text_type`."""
        return any(fragment.text_type == text_type for fragment in self.fragments)


class _SlotStats(NamedTuple):
    """The names that the cards have in one slot."""

    slot: _Slot
    names: list[Fragment]
    frequency: float  # The fraction of the cards that have the slot.
    location_score: float
    position: float  # The mean index among a card's names.


def parse_cards(lines: list[Line], spans: list[CardSpan]) -> list[Card]:
    """Return a card, with its advert and URLs, for each of `spans`, which are ranges of `lines` in one layout.

    The cards are compared to decide which unlabelled name is the company and which is the location, so each result
    depends on the other `spans`. The adverts have no `job_url`, and attributes such as `pay` are not yet extracted.
    """
    titles, fragments_by_card = [], []
    for span in spans:
        title, detail_lines = _split_title_and_details(lines, span)
        titles.append(title)
        fragments_by_card.append(split_into_fragments([line for line in detail_lines if line.text]))
    _move_title_suffixes_to_fragments(titles, fragments_by_card)

    names_by_card = [list(filter(_is_unlabelled_name, fragments)) for fragments in fragments_by_card]
    slots_by_card = [_index_by_slot(names) for names in _split_combined_names(names_by_card)]
    company_stats, location_stats = _vote_on_slots(slots_by_card)

    cards = []
    for span, title, fragments, names_by_slot in zip(spans, titles, fragments_by_card, slots_by_card, strict=True):
        company, location = _assign_company_and_location(names_by_slot, company_stats, location_stats)
        labelled_company = _assign_by_label(fragments, "company")
        if labelled_company and company.text and not location.text and classification.is_place_name(company.text):
            location = company._replace(rule="a place, on a card whose company is labelled")
        company = labelled_company or company
        location = _assign_by_label(fragments, "location") or location
        advert = _build_advert(title, fragments, company.text, location.text)
        cards.append(Card(advert, span, fragments, _list_urls(lines, span), company, location))
    return cards


def extract_title(line: Line) -> str:
    """Return the title in `line`, without a badge, a slogan, a list marker or a label such as "Job title:".

    If only part of the line is a link whose text may be a title, return that text. However, if something other than a
    badge or a slogan precedes the link, return the whole line unchanged.
    """
    link_text = next(filter(classification.may_be_title, line.links.values()), None)
    if link_text and link_text != line.text:
        prefix = line.text.partition(link_text)[0]
        return link_text if not prefix or _is_title_badge(prefix) or _is_promotion(prefix, link_text) else line.text
    nodes = [node.strip() for node in line.text_nodes if node.strip()]
    text = line.text
    if len(nodes) > 1 and _is_title_badge(nodes[-1]) and len(nodes[-1]) >= _MIN_TRAILING_BADGE_LENGTH:
        text = text.removesuffix(nodes[-1]).strip()
    if len(nodes) > 1 and (_is_promotion(nodes[0], nodes[1]) or _is_title_badge(nodes[0])):
        text = text.removeprefix(nodes[0]).strip()
    label, _, value = text.partition(": ")
    if value and classification.get_label_field(label) == "job_title":
        text = value
    return _LIST_MARKUP.sub("", text).strip()


def _is_title_badge(text: str) -> bool:
    """Return True if `text` is a badge such as "Featured", or a posting's age, and so is no part of an adjacent title.

    A seniority or a department, such as "Senior", gives False.
    """
    return classification.classify_text(text) in _TITLE_BADGE_TYPES and not classification.is_title_qualifier(text)


def _is_promotion(prefix: str, next_text: str) -> bool:
    """Return True if `prefix`, an element before `next_text` in a title's line, is a slogan such as "Hurry up -"."""
    is_slogan = _SLOGAN.fullmatch(prefix.strip()) and not classification.contains_occupation(prefix)
    return bool(is_slogan) and next_text[0].isupper()


def _split_title_and_details(lines: list[Line], span: CardSpan) -> tuple[str, list[Line]]:
    """Return the title of the card at `span`, and its other lines.

    Text after the title on its line becomes a line. A long plain-text title that wraps is joined with its second line.
    """
    title_line = lines[span.title_index]
    title = extract_title(title_line)
    remainder = title_line.text.partition(title)[2].strip()
    remainder_lines = [replace(title_line, text=remainder, text_nodes=[remainder], links={})] if remainder else []
    trailing_lines = lines[span.title_index + 1 : span.end]
    # A wrapped title displaces the "company - location" line by one.
    is_wrapped = (
        not title_line.block_ids
        and len(title) > _PLAIN_TEXT_WRAP_LENGTH
        and len(trailing_lines) > 1
        and " - " not in trailing_lines[0].text
        and " - " in trailing_lines[1].text
    )
    if is_wrapped:
        title, trailing_lines = f"{title} {trailing_lines[0].text}", trailing_lines[1:]
    return title, [*lines[span.start : span.title_index], *remainder_lines, *trailing_lines]


def _move_title_suffixes_to_fragments(titles: list[str], fragments_by_card: list[list[Fragment]]) -> None:
    """Move the company and location in titles such as "Tester at Acme - Leeds" to the start of each card's fragments.

    Both arguments are modified in place. Nothing is moved unless every title has "at" or "@", or at least half of the
    titles end in locations and under half of the cards have other names.
    """
    parts_by_title = [_TITLE_SEPARATOR.split(title) for title in titles]
    location_suffix_count = sum(map(has_location_suffix, titles))
    named_card_count = sum(
        any(fragment.field == "location" or fragment.text_type == TextType.NAME for fragment in fragments)
        for fragments in fragments_by_card
    )
    min_card_count = len(titles) * _Vote.MIN_SPLIT_RATIO
    has_location_suffixes = location_suffix_count >= min_card_count and named_card_count < min_card_count
    has_company_suffixes = all(map(_COMPANY_SEPARATOR.search, titles))
    if not (has_company_suffixes or has_location_suffixes):
        return
    suffix_count = min(_MAX_TITLE_SUFFIX_COUNT, *(len(parts) - 1 for parts in parts_by_title if len(parts) > 1))
    for card_index, title in enumerate(titles):
        separators = [*_TITLE_SEPARATOR.finditer(title)]
        if has_company_suffixes:
            separator = next((match for match in separators if _COMPANY_SEPARATOR.fullmatch(match[0])), None)
        else:
            separator = separators[-suffix_count] if len(separators) >= suffix_count else None
        if separator:
            titles[card_index] = title[: separator.start()]
            suffixes = _TITLE_SEPARATOR.split(title[separator.end() :])
            suffix_lines = [Line(text, text_nodes=[text], style_id=_TITLE_SUFFIX_STYLE_ID) for text in suffixes]
            fragments_by_card[card_index][:0] = split_into_fragments(suffix_lines)


def has_location_suffix(title: str) -> bool:
    """Return True if `title` ends in a separator and then a likely location or a workplace, as in "Baker - Remote"."""
    *leading_parts, text = _TITLE_SEPARATOR.split(title)
    if not leading_parts:
        return False
    is_known = classification.score_location_likelihood(text) >= LocationScore.PROBABLE
    return is_known or (" " in text and classification.is_place_name(", ".join(text.split(", ")[:2])))


def _is_unlabelled_name(fragment: Fragment) -> bool:
    """Return True if `fragment` has no label and could be a company or a location."""
    return (
        fragment.text_type in (TextType.NAME, TextType.WORKPLACE)
        and not fragment.field
        and _VALID_NAME.fullmatch(fragment.text) is not None
        and not _SUBDIVISION.match(fragment.text)
    )


def _split_combined_names(names_by_card: list[list[Fragment]]) -> list[list[Fragment]]:
    """Return `names_by_card` with each card's first name split in two, if the layout has names such as "Acme - Leeds".

    A first name that cannot be split is then dropped if it resembles neither a location nor a company.
    """
    non_empty_cards = [names for names in names_by_card if names]
    first_names = [names[0] for names in non_empty_cards if not any(map(_is_likely_location, names[1:]))]
    if len(first_names) < len(non_empty_cards) * _Vote.MIN_SPLIT_RATIO:
        return names_by_card
    for pattern in _PAIR_PATTERNS:
        if _are_company_location_pairs(first_names, pattern):
            return [[*_split_name(names[0], pattern), *names[1:]] if names else names for names in names_by_card]
    return names_by_card


def _is_likely_location(name: Fragment) -> bool:
    """Return True if the text of `name` is probably a location or a workplace. Its icon and CSS class are ignored."""
    return classification.score_location_likelihood(name.text) > LIKELY_LOCATION_THRESHOLD


def _are_company_location_pairs(names: list[Fragment], pattern: re.Pattern[str]) -> bool:
    """Return True if `pattern` splits at least half of `names` into, on average, a company and then a location.

    For `_DASHED_PAIR` ("Acme - Leeds") the order is free, and it is enough that one side is unlike a location.
    """
    pairs = [match.groups() for name in names if (match := pattern.fullmatch(name.text))]
    if not pairs or len(pairs) < len(names) * _Vote.MIN_SPLIT_RATIO:
        return False
    left_score = fmean(classification.score_location_likelihood(left) for left, _ in pairs)
    right_score = fmean(classification.score_location_likelihood(right) for _, right in pairs)
    if pattern is _DASHED_PAIR:
        return min(left_score, right_score) < LIKELY_LOCATION_THRESHOLD
    if left_score >= _Vote.MIN_LOCATION_SCORE or right_score < LIKELY_LOCATION_THRESHOLD:
        return False
    # "Uxbridge, Middlesex" is one location, so unless the left halves are companies, the right halves must be towns.
    town_ratio = fmean(classification.contains_town(right) for _, right in pairs)
    return left_score < LocationScore.NEUTRAL or (town_ratio >= _Vote.MIN_SPLIT_RATIO and len(pairs) > 1)


def _split_name(name: Fragment, pattern: re.Pattern[str]) -> list[Fragment]:
    """Return the two halves of `name` that `pattern` captures.

    A name that does not match is returned whole, or gives [] if it resembles neither a location nor a company.
    """
    if match := pattern.fullmatch(name.text):
        return [name._replace(text=half, text_type=TextType.NAME) for half in match.groups()]
    return [] if classification.score_location_likelihood(name.text) == LocationScore.NEUTRAL else [name]


def _index_by_slot(names: list[Fragment]) -> dict[_Slot, Fragment]:
    """Return one card's `names`, in order, keyed by slot: (`style_id`, index among that style's names)."""
    style_counts: Counter[int] = Counter()
    names_by_slot = {}
    for name in names:
        names_by_slot[name.style_id, style_counts[name.style_id]] = name
        style_counts[name.style_id] += 1
    return names_by_slot


def _vote_on_slots(slots_by_card: list[dict[_Slot, Fragment]]) -> tuple[_SlotStats | None, _SlotStats | None]:
    """Return the statistics of the slot likeliest to hold the cards' company, and of the one for their location.

    A slot is a name's style and its index among a card's names in that style. Either result is None if none qualifies.
    """
    candidates = _compute_slot_stats(slots_by_card)
    location_candidates = [stats for stats in candidates if stats.location_score >= _Vote.MIN_LOCATION_SCORE]
    location_stats = max(location_candidates, key=_score_location_slot, default=None)
    company_candidates = [
        stats
        for stats in candidates
        if stats is not location_stats
        and stats.location_score < _Vote.MAX_COMPANY_LOCATION_SCORE
        and _score_company_slot(stats) > _Vote.MIN_COMPANY_SCORE
    ]
    company_stats = max(company_candidates, key=_score_company_slot, default=None)
    if company_stats and not location_stats:
        location_stats = next((stats for stats in candidates if _is_fallback_location(stats, company_stats)), None)
    return company_stats, location_stats


def _compute_slot_stats(slots_by_card: list[dict[_Slot, Fragment]]) -> list[_SlotStats]:
    """Return the names, frequency, mean location score and mean position of each slot in `slots_by_card`.

    A slot is a name's style and its index in that style. One on under `MIN_SLOT_FREQUENCY` of the cards is omitted.
    """
    names_in_slot: defaultdict[_Slot, list[Fragment]] = defaultdict(list)
    positions_in_slot: defaultdict[_Slot, list[int]] = defaultdict(list)
    for names_by_slot in slots_by_card:
        for position, (slot, name) in enumerate(names_by_slot.items()):
            names_in_slot[slot].append(name)
            positions_in_slot[slot].append(position)
    return [
        _SlotStats(slot, names, frequency, fmean(map(_score_location, names)), fmean(positions_in_slot[slot]))
        for slot, names in names_in_slot.items()
        if (frequency := len(names) / len(slots_by_card)) >= _Vote.MIN_SLOT_FREQUENCY
    ]


def _score_location(name: Fragment) -> float:
    """Return a score from -2 to 2 that is positive if `name` resembles a location, and negative if a company.

    Its text gives from -1 to 1. A location's icon or CSS class adds 1, and a company's subtracts 1.
    """
    hint_score = sum(weight for pattern, weight in _MARKUP_HINT_WEIGHTS.items() if pattern.search(name.markup_hint))
    return classification.score_location_likelihood(name.text) + hint_score


def _score_location_slot(stats: _SlotStats) -> float:
    """Return a score that is highest for the slot (a name's position in a card) likeliest to hold the location.

    It is the mean location score of the names in `stats`, capped if all are workplaces such as "Hybrid", less a small
    penalty for being late in the card.
    """
    score = stats.location_score
    if all(name.text_type == TextType.WORKPLACE for name in stats.names):
        score = min(score, _Vote.WORKPLACE_SCORE_CAP)
    return score - stats.position / _Vote.LOCATION_POSITION_DIVISOR


def _score_company_slot(stats: _SlotStats) -> float:
    """Return the score of a slot as the company slot, which is frequent, early, short and unlike a location."""
    long_name_ratio = fmean(
        classification.count_words(name.text) > _Vote.MAX_COMPANY_WORD_COUNT for name in stats.names
    )
    return (
        stats.frequency
        - stats.location_score
        - _Vote.COMPANY_POSITION_PENALTY * stats.position
        - _Vote.LONG_NAME_PENALTY * long_name_ratio
    )


def _is_fallback_location(stats: _SlotStats, company_stats: _SlotStats) -> bool:
    """Return True if `stats` is a slot of short names directly after the company, where boards put the location."""
    return (
        0 < stats.position - company_stats.position <= 1
        and stats.location_score >= LocationScore.NEUTRAL
        and all(classification.count_words(name.text) <= _Vote.MAX_FALLBACK_LOCATION_WORD_COUNT for name in stats.names)
    )


def _assign_company_and_location(
    names_by_slot: dict[_Slot, Fragment], company_stats: _SlotStats | None, location_stats: _SlotStats | None
) -> tuple[Assignment, Assignment]:
    """Return the company and the location among one card's names, given the slots that won the vote.

    A card may have a missing or an extra line, so a decisive location score overrides a name's slot.
    """
    company = names_by_slot.get(company_stats.slot) if company_stats else None
    location = names_by_slot.get(location_stats.slot) if location_stats else None
    if company and not location and location_stats:
        location_style_id, _ = location_stats.slot
        # If one of two names in the same style is missing, and the other is a place, it is the company.
        may_be_place = _score_location(company) == LocationScore.NEUTRAL and classification.is_place_name(company.text)
        if company.style_id == location_style_id and may_be_place:
            return _UNASSIGNED, Assignment(company.text, "only name in the style of the company and location slots")

    location_assignment = _assign_by_slot(location, location_stats)
    if not location or _score_location(location) < LocationScore.NEUTRAL or location.text_type == TextType.WORKPLACE:
        alternatives = [name for name in names_by_slot.values() if _score_location(name) >= LocationScore.PROBABLE]
        if alternatives:
            location = min(alternatives, key=lambda name: name.text_type == TextType.WORKPLACE)
            location_assignment = _assign_by_score(location)

    if company and company is not location:
        return _assign_by_slot(company, company_stats), location_assignment
    for name in names_by_slot.values():
        if name is not location and _score_location(name) < LocationScore.NEUTRAL:
            return _assign_by_score(name), location_assignment
    return _UNASSIGNED, location_assignment


def _assign_by_slot(name: Fragment | None, stats: _SlotStats | None) -> Assignment:
    """Return the assignment of `name`, which is in the winning slot `stats`, or `_UNASSIGNED` if either is None."""
    return (
        Assignment(name.text, "most cards have this field at this position", stats.location_score)
        if name and stats
        else _UNASSIGNED
    )


def _assign_by_score(name: Fragment) -> Assignment:
    """Return an `Assignment` of the text of `name`, recording that it was chosen by its location score, not its slot.

    The caller decides whether it is the company or the location.
    """
    return Assignment(name.text, "by its own text, whatever its position", _score_location(name))


def _assign_by_label(fragments: list[Fragment], field: str) -> Assignment | None:
    """Return the assignment of the first of `fragments` that is labelled as `field`, or None."""
    value = _find_value(fragments, field)
    return Assignment(value, "label or preposition") if value else None


def _find_value(fragments: list[Fragment], field: str, text_type: TextType | None = None) -> str | None:
    """Return the text of the first fragment labelled as `field`, or else of the first unlabelled one of `text_type`."""
    labelled_values = (fragment.text for fragment in fragments if fragment.field == field)
    typed_values = (fragment.text for fragment in fragments if fragment.text_type == text_type and not fragment.field)
    return next(labelled_values, None) or next(typed_values, None)


def _build_advert(title: str, fragments: list[Fragment], company: str | None, location: str | None) -> Advert:
    """Return the advert with `title`, `company` and `location`, whose other fields come from `fragments`.

    A salary with no digit is discarded. A workplace in the location, as in "Leeds (Hybrid)", moves to `workplace`.
    """
    salary = _find_value(fragments, "salary", TextType.PAY)
    workplaces = (
        classification.parse_workplace(fragment.text)
        for fragment in fragments
        if fragment.text_type == TextType.WORKPLACE
    )
    advert = Advert(
        job_title=title,
        company=company,
        location=location,
        salary=salary if salary and any(map(str.isdigit, salary)) else None,
        work_type=_find_value(fragments, "work_type", TextType.WORK_TYPE),
        ref=_find_value(fragments, "ref"),
        description=_extract_snippet(fragments, {company, location}),
        workplace=next(filter(None, workplaces), None),
    )
    match = _LOCATION_WITH_WORKPLACE.fullmatch(location or "")
    if match and (workplace := classification.parse_workplace(match[2])):
        advert.location, advert.workplace = match[1], workplace
    return advert


def _extract_snippet(fragments: list[Fragment], assigned_values: set[str | None]) -> str | None:
    """Return a card's description, with a line for each descriptive one of `fragments`, or None if there is none.

    Those are prose, and any long name or job term ("100% remote") that is not in `assigned_values`, the card's company
    and location. Labelled fragments, boilerplate and headings that end in ":" are omitted.
    """

    def is_in_snippet(fragment: Fragment) -> bool:
        is_long_name = fragment.text_type == TextType.NAME and len(fragment.text) >= _MIN_SNIPPET_LENGTH
        is_job_term = fragment.text_type in (TextType.NAME, TextType.BADGE) and _JOB_TERM.search(fragment.text)
        is_assigned = assigned_values.issuperset(fragment.text.rsplit(" - ", 1)) or fragment.text in assigned_values
        is_unassigned_detail = bool(is_long_name or is_job_term) and not is_assigned
        return (
            (fragment.text_type == TextType.PROSE or is_unassigned_detail)
            and not fragment.field
            and not fragment.text.endswith(":")
            and not classification.is_boilerplate(fragment.text)
        )

    snippet = "\n".join(fragment.text for fragment in fragments if is_in_snippet(fragment))
    return TRUNCATION_MARKER.sub(r"\1", snippet) or None


def _list_urls(lines: list[Line], span: CardSpan) -> list[str]:
    """Return the distinct URLs in the card at `span` of `lines`, the likeliest link to the job first.

    The order is: the title line's, the job buttons', the others after the title, and then those before it.
    """
    card_lines = lines[span.start : span.end]
    button_lines = [line for line in card_lines if classify_line(line) == TextType.JOB_BUTTON]
    ordered_lines = (lines[span.title_index], *button_lines, *lines[span.title_index : span.end], *card_lines)
    return list(dict.fromkeys(url for line in ordered_lines for url in line.links))
