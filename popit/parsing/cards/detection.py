"""Detection of the job cards in a mail's body.

The titles of an alert share a style, so the lines of each style are a candidate for the titles. A greedy search tries
the candidates in descending order of score, and accepts the cards that have enough evidence of being jobs. The lines
of an accepted card are unavailable to later candidates.
"""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import fmean, median
from urllib.parse import unquote

from popit.errors import MailParseError
from popit.mail.html_text import Line
from popit.parsing.cards import classification, segmentation
from popit.parsing.cards.classification import LIKELY_LOCATION_THRESHOLD, TextType
from popit.parsing.cards.fields import Card, extract_title, has_location_suffix, parse_cards
from popit.parsing.cards.segmentation import CardSpan
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)

# A card's evidence score is the sum of the weights of the features that it has.
_EVIDENCE_WEIGHTS = {
    "recognised location": 1.0,  # In addition to "location".
    "location": 0.5,
    "company": 0.5,
    "pay": 1.0,
    "work type or workplace": 1.0,
    "age or other label": 0.5,
    "job button": 1.0,
    "job term in URL": 0.5,
}


class _MinEvidence:
    """The evidence score that a card needs. It is higher if the title is less informative or the card is single."""

    TITLE_LINKS_TO_JOB = 0.0  # One of several cards, whose title links to a job on the board.
    CARD_LINKS_TO_JOB = 1.0  # Any other card that links to a job on the board.
    JOB_TITLE = 0.5  # One of several cards, whose title has an occupation.
    SINGLE_JOB_TITLE = 2.0
    SINGLE_ANNOUNCED_JOB_TITLE = 0.5
    SINGLE_UNLINKED_JOB_TITLE = 3.0  # If other cards were accepted, this title may be the alert's search query.
    JOB_TITLE_WITHOUT_LINKS = 3.0  # The card has no link at all.
    AMONG_JOB_TITLES = 1.5  # The title has no known occupation, but others of its candidate do.
    UNRECOGNISED_TITLE = 3.5
    HEADLINE = 4.5
    LIST_MEMBER = 1.0  # The title has no known occupation, in a list that was accepted by its structure.
    REJECTED = math.inf
    LAYOUT_MEAN = 1.5  # The mean for the cards of one candidate, unless they link to jobs on the board.


class _CandidateScore:
    """The weights that order the candidates. Titles have occupations and links, and are prominent and numerous."""

    JOB_TITLE_WEIGHT = 4  # Multiplies the fraction of the lines that are job titles.
    JOB_TITLE_SMOOTHING = 0.5  # Added to the denominator of that fraction.
    LINK_WEIGHT = 0.5  # Multiplies the fraction of the lines with a link. A link to a job counts twice.
    BOLD_WEIGHT = 0.3
    FONT_SIZE_CAP_PIXELS = 20  # The font size adds up to 1, which it reaches at this size.
    LINE_COUNT_CAP = 10  # The number of lines adds up to 1, which it reaches at this count.


class _Ratio:
    """Thresholds on fractions of a candidate's lines or cards."""

    PURE_TITLE_STYLE = 0.6  # With fewer job titles, a style that has adjacent lines is used for other values too.
    JOB_TITLE_LAYOUT = 0.3  # With this many job titles, the other lines are probably titles too.
    MAJORITY = 0.5  # A property of this many cards applies to their layout.
    CONFIRMED_LAYOUT = 0.6  # If this many cards are accepted, similar cards are accepted too.


_MIN_CONFIRMED_LAYOUT_CARD_COUNT = 3

MAX_JOB_COUNT = 500
_MAX_TITLE_LINES_PER_JOB = 2  # A candidate may include lines that are not titles.
_MAX_TITLE_LINE_LENGTH = 2 * classification.MAX_TITLE_LENGTH  # A title may share its line with other values.
_MAX_CANDIDATE_COUNT = 40
_MAX_TITLE_LOOKBEHIND_LINE_COUNT = 12  # From a job link that is in no card.
_MAX_JOB_COUNT_FRAGMENT_COUNT = 3  # A saved search has its number of jobs within this many fragments.
_URL_SCHEME_LENGTH = len("https://")

# Unlike a price, pay has thousands, a range or a period.
_PAY_AMOUNT = re.compile(r"\d[kK]|\d[,. ]?\d{3}|\d ?[-–] ?\D?\d|\d ?(?:/|per |an? |p[dha]\b|de l|pro |por |par )")
_JOB_TERM_IN_URL = re.compile(r"[/=_-](?:job|vacanc|stelle|offre|emploi|career|position|vacature|oferta)", re.I)


def check_job_count(job_count: int) -> None:
    """Raise `MailParseError` if `job_count`, the number of jobs in one mail, exceeds `MAX_JOB_COUNT`."""
    if job_count > MAX_JOB_COUNT:
        raise MailParseError(f"it has more than the limit of {MAX_JOB_COUNT} jobs")


def detect_cards(
    lines: list[Line], is_job_url: Callable[[str], bool], *, is_announced: bool
) -> tuple[list[Card], bool]:
    """Return the job cards in `lines`, in order, and whether `lines` has a list of saved searches.

    `is_job_url` returns True for a URL that is known to lead to a job on the sender's board. `is_announced` is True if
    the mail's subject or heading announces jobs. Raise `MailParseError` if the number of titles implies more than
    `MAX_JOB_COUNT` jobs.
    """
    detector = _CardDetector(lines, is_job_url, is_announced=is_announced)
    detector.evaluate_style_candidates()
    detector.evaluate_orphan_links()
    return sorted(detector.accepted_cards, key=lambda card: card.span), detector.has_saved_searches


class _CardDetector:
    """The state of the search in one body. A candidate is an ascending list of the indexes of possible title lines."""

    def __init__(self, lines: list[Line], is_job_url: Callable[[str], bool], *, is_announced: bool) -> None:
        """Start a search of `lines` with no accepted cards. The parameters are those of `detect_cards`."""
        self._lines, self._is_job_url, self._is_announced = lines, is_job_url, is_announced
        self._claimed_indexes: set[int] = set()  # The lines of `accepted_cards`.
        self.accepted_cards: list[Card] = []
        self.has_saved_searches = False

    def evaluate_style_candidates(self) -> None:
        """Try the lines of each style as the cards' titles, and add the cards that are jobs to `accepted_cards`.

        Only the 40 best-scoring candidates are tried, best first. This may set `has_saved_searches`. Raise
        `MailParseError` if the number of titles implies more than `MAX_JOB_COUNT` jobs.
        """
        scored_candidates = [(self._score_candidate(indexes), indexes) for indexes in _iter_candidates(self._lines)]
        scored_candidates.sort(key=lambda scored_candidate: scored_candidate[0], reverse=True)
        for score, title_indexes in scored_candidates[:_MAX_CANDIDATE_COUNT]:
            self._evaluate_candidate(title_indexes, score)

    def evaluate_orphan_links(self) -> None:
        """Evaluate the best title above each job link that is in no card, as when a heading adjoins the first card.

        Only a title whose card has a company is tried. A card that passes is added to `accepted_cards`.
        """
        for index, line in enumerate(self._lines):
            if index in self._claimed_indexes or not any(map(self._is_job_url, line.links)):
                continue
            cards = [
                card
                for title_index in self._iter_titles_above(index)
                for card in self._parse_cards([title_index])
                if card.advert.company
            ]
            if cards:
                best_card = max(
                    cards, key=lambda card: (classification.is_job_title(card.title), _score_evidence(card))
                )
                title_indexes = [best_card.span.title_index]
                logger.debug("The job link on line %d is in no card; trying the title %.80r", index, best_card.title)
                self._evaluate_candidate(title_indexes, self._score_candidate(title_indexes))

    def _iter_titles_above(self, link_index: int) -> Iterator[int]:
        """Yield the indexes of possible titles from the line at `link_index` upwards, over at most 12 lines.

        Stop at a line of an accepted card, or at another line with a link.
        """
        for index in range(link_index, max(-1, link_index - _MAX_TITLE_LOOKBEHIND_LINE_COUNT), -1):
            if index in self._claimed_indexes or (index < link_index and self._lines[index].links):
                return
            if classification.may_be_title(extract_title(self._lines[index])):
                yield index

    def _score_candidate(self, title_indexes: list[int]) -> float:
        """Return a score that is higher the more the lines at `title_indexes` look like the titles of an alert's cards.

        It rises if they are job titles, have links, are bold or large, and are numerous.
        """
        line_count = len(title_indexes)
        font_size, is_bold = self._lines[title_indexes[0]].prominence
        job_title_count = _compute_job_title_ratio(self._lines, title_indexes) * line_count
        smoothed_ratio = job_title_count / (line_count + _CandidateScore.JOB_TITLE_SMOOTHING)
        link_score = fmean(bool(self._lines[index].links) + self._has_job_link_text(index) for index in title_indexes)
        return (
            _CandidateScore.JOB_TITLE_WEIGHT * smoothed_ratio
            + _CandidateScore.LINK_WEIGHT * link_score
            + _CandidateScore.BOLD_WEIGHT * is_bold
            + min(font_size / _CandidateScore.FONT_SIZE_CAP_PIXELS, 1)
            + min(line_count / _CandidateScore.LINE_COUNT_CAP, 1)
        )

    def _evaluate_candidate(self, title_indexes: list[int], score: float) -> None:
        """Parse a card at each of `title_indexes`, and add those that are jobs to `accepted_cards`.

        An index inside an accepted card is skipped, and `score` is only logged. If the cards are mostly saved searches,
        none is added, and `has_saved_searches` is set if any has a job title. Raise `MailParseError` if the number of
        titles implies more than `MAX_JOB_COUNT` jobs.
        """
        title_indexes = [index for index in title_indexes if index not in self._claimed_indexes]
        if not title_indexes:
            return
        job_title_ratio = _compute_job_title_ratio(self._lines, title_indexes)
        if job_title_ratio > _Ratio.JOB_TITLE_LAYOUT or self._has_job_link_text(title_indexes[0]):
            check_job_count(math.ceil(len(title_indexes) / _MAX_TITLE_LINES_PER_JOB))
        if self.accepted_cards:
            is_plausible = job_title_ratio > 0 or any(map(self._has_job_link_text, title_indexes))
        else:
            is_plausible = job_title_ratio > 0 or any(_has_title_markup(self._lines[index]) for index in title_indexes)
        logger.debug(
            "Title candidate of %d line(s) from %.80r: score %.2f, job title ratio %.2f%s",
            len(title_indexes),
            self._lines[title_indexes[0]].text,
            score,
            job_title_ratio,
            "" if is_plausible else "; skipped, because no line has an occupation or the markup of a title",
        )
        if not is_plausible:
            return

        cards = self._parse_cards(title_indexes[: MAX_JOB_COUNT * _MAX_TITLE_LINES_PER_JOB])
        if self._is_job_list(cards, job_title_ratio):
            logger.debug("Candidate accepted by its structure: it is a list of linked job titles")
            job_cards = _select_list_members(cards)
        else:
            job_cards = self._evaluate_card_group(cards, job_title_ratio)
        if job_cards and len(job_cards) < len(cards):
            # The rejected cards affected the segmentation and the vote on companies and locations.
            job_cards = self._parse_cards([card.span.title_index for card in job_cards])
        self._accept_cards(job_cards)

    def _evaluate_card_group(self, cards: list[Card], job_title_ratio: float) -> list[Card]:
        """Return those of `cards`, which were tried together, that are jobs by their evidence or similar to those.

        Return [] if they don't pass as a group. If that is because they are saved searches, set `has_saved_searches`,
        unless `job_title_ratio`, the fraction that have job titles, is 0.
        """
        is_single = len(cards) == 1
        job_cards = [card for card in cards if self._has_enough_evidence(card, job_title_ratio, is_single=is_single)]
        if not job_cards:
            return []
        if fmean(map(_is_saved_search, job_cards)) >= _Ratio.MAJORITY:
            logger.debug("Candidate rejected: its cards are saved searches")
            self.has_saved_searches |= job_title_ratio > 0
            return []
        return _add_similar_cards(job_cards, cards) if self._is_job_layout(job_cards, job_title_ratio) else []

    def _is_job_list(self, cards: list[Card], job_title_ratio: float) -> bool:
        """Return True if `cards` are jobs by their structure, however little each of them says.

        The mail must announce jobs, and no card may have been accepted yet. There must be at least three `cards`,
        mostly with details and distinct links. `job_title_ratio`, the fraction that have job titles, must be at least
        half.
        """
        if self.accepted_cards or len(cards) < _MIN_CONFIRMED_LAYOUT_CARD_COUNT or job_title_ratio < _Ratio.MAJORITY:
            return False
        title_line = self._lines[cards[0].span.title_index]
        return bool(
            self._is_announced
            and (title_line.links or (_has_title_markup(title_line) and median(map(_score_evidence, cards)) >= 1))
            and len({card.urls[0] for card in cards if card.urls and card.fragments})
            >= len(cards) * _Ratio.CONFIRMED_LAYOUT
            and fmean(_is_saved_search(card) or _has_non_job_content(card) for card in cards) < _Ratio.JOB_TITLE_LAYOUT
        )

    def _has_enough_evidence(self, card: Card, job_title_ratio: float, *, is_single: bool) -> bool:
        """Return True if the evidence score of `card` reaches the threshold that `_select_threshold` gives.

        `job_title_ratio` is the fraction of the titles tried with it that are job titles. `is_single` is True if no
        other title is tried with it.
        """
        features = _list_evidence(card)
        score = _sum_weights(features)
        threshold, rule = self._select_threshold(card, job_title_ratio, is_single=is_single)
        has_enough = score >= threshold
        logger.debug(
            "Card %.80r %s: evidence %.1f %s, threshold %.1f (%s)",
            card.title,
            "passes" if has_enough else "fails",
            score,
            features,
            threshold,
            rule,
        )
        return has_enough

    def _select_threshold(self, card: Card, job_title_ratio: float, *, is_single: bool) -> tuple[float, str]:
        """Return the minimum evidence score for `card` to be a job, and a description of the rule, for the log.

        The minimum is infinite if `card` can't be a job. `job_title_ratio` is the fraction of the titles tried with it
        that are job titles. `is_single` is True if no other title is tried with it.
        """
        if ALERT_TERMS.contains_phrase("list of jobs", card.title):
            return _MinEvidence.REJECTED, "heading of a list of jobs"
        if self._has_job_url(card):
            if self._has_job_link_text(card.span.title_index) and not is_single:
                return _MinEvidence.TITLE_LINKS_TO_JOB, "title links to a job"
            return _MinEvidence.CARD_LINKS_TO_JOB, "card links to a job"
        if classification.is_job_title(card.title):
            return self._select_job_title_threshold(card, is_single=is_single)
        if not card.urls:
            return _MinEvidence.REJECTED, "no job title and no link"
        if classification.is_headline(card.title):
            return _MinEvidence.HEADLINE, "title resembles a headline"
        if job_title_ratio >= _Ratio.JOB_TITLE_LAYOUT:
            return _MinEvidence.AMONG_JOB_TITLES, "same style as job titles"
        return _MinEvidence.UNRECOGNISED_TITLE, "unrecognised title"

    def _select_job_title_threshold(self, card: Card, *, is_single: bool) -> tuple[float, str]:
        """Return the minimum evidence score for `card` to be a job, and a description of the rule, for the log.

        `card` has a job title but no known link to a job. `is_single` is True if no other title is tried with it.
        """
        if self.accepted_cards and card.title.islower():
            return _MinEvidence.REJECTED, "lower-case title beside accepted cards, which is a suggested search"
        if not card.urls:
            return _MinEvidence.JOB_TITLE_WITHOUT_LINKS, "job title, card without links"
        if not is_single:
            return _MinEvidence.JOB_TITLE, "job title"
        if self.accepted_cards and not self._lines[card.span.title_index].links:
            return _MinEvidence.SINGLE_UNLINKED_JOB_TITLE, "single unlinked job title beside accepted cards"
        if self._is_announced and _has_title_markup(self._lines[card.span.title_index]) and not self.accepted_cards:
            return _MinEvidence.SINGLE_ANNOUNCED_JOB_TITLE, "single job title, in a mail that announces a job"
        return _MinEvidence.SINGLE_JOB_TITLE, "single job title"

    def _is_job_layout(self, cards: list[Card], job_title_ratio: float) -> bool:
        """Return True if `cards`, each of which has enough evidence, are also jobs when considered together.

        They are if at least half link to a job. Otherwise most must be free of non-job content, and their mean evidence
        must reach `_MinEvidence.LAYOUT_MEAN`, unless they are an announcing mail's first cards and all have job titles
        and companies. `job_title_ratio` is the fraction of the titles tried that are job titles. If it is 0 and other
        cards have been accepted, the first title must link to a job.
        """
        if self.accepted_cards and not job_title_ratio and not self._has_job_link_text(cards[0].span.title_index):
            logger.debug("Candidate rejected: other cards were accepted, and it has no job title or link to a job")
            return False
        if fmean(map(self._has_job_url, cards)) >= _Ratio.MAJORITY:
            return True
        if fmean(map(_has_non_job_content, cards)) >= _Ratio.MAJORITY:
            logger.debug("Candidate rejected: its cards have non-job buttons or terms")
            return False
        mean_score = fmean(map(_score_evidence, cards))
        is_announced_job = (
            self._is_announced
            and job_title_ratio == 1
            and not self.accepted_cards
            and _has_title_markup(self._lines[cards[0].span.title_index])
        )
        if mean_score < _MinEvidence.LAYOUT_MEAN and not (
            is_announced_job and all(card.advert.company for card in cards)
        ):
            logger.debug("Candidate rejected: mean evidence %.2f, threshold %.1f", mean_score, _MinEvidence.LAYOUT_MEAN)
            return False
        return True

    def _accept_cards(self, cards: list[Card]) -> None:
        """Add `cards` to `accepted_cards`, and make their lines unavailable to later cards."""
        for card in cards:
            logger.debug(
                "Accepted %.80r: company %s, location %s", card.title, card.company_assignment, card.location_assignment
            )
            self.accepted_cards.append(card)
            self._claimed_indexes.update(range(card.span.start, card.span.end))

    def _parse_cards(self, title_indexes: list[int]) -> list[Card]:
        """Return a card for each of `title_indexes`, shortened so that it overlaps no accepted card."""
        spans = segmentation.segment_cards(self._lines, title_indexes)
        return parse_cards(self._lines, [self._clip_span(span) for span in spans])

    def _clip_span(self, span: CardSpan) -> CardSpan:
        """Return `span`, shortened at each end so that it keeps its title and overlaps no accepted card."""
        claimed_above = [index for index in range(span.start, span.title_index) if index in self._claimed_indexes]
        start = claimed_above[-1] + 1 if claimed_above else span.start
        end = next((index for index in range(span.title_index, span.end) if index in self._claimed_indexes), span.end)
        return CardSpan(start, span.title_index, end)

    def _has_job_url(self, card: Card) -> bool:
        return any(map(self._is_job_url, card.urls))

    def _has_job_link_text(self, index: int) -> bool:
        """Return True if the line at `index` has text that links to a job on the board."""
        return any(link_text and self._is_job_url(url) for url, link_text in self._lines[index].links.items())


def _iter_candidates(lines: list[Line]) -> Iterator[list[int]]:
    """Yield lists of indexes of the `lines` that may be the cards' titles, normally one list for each style.

    A style may be used for details too, if it has adjacent lines and under 60% job titles. It then gives two lists: the
    first line of each run of adjacent lines, and its job titles, if any. Lines that each end in a location, as "Baker -
    Leeds" does, don't form a run.
    """
    for indexes in _group_possible_titles_by_style(lines):
        continuation_indexes = {
            second
            for first, second in pairwise(indexes)
            if second == first + 1 and not all(has_location_suffix(lines[index].text) for index in (first, second))
        }
        if continuation_indexes and _compute_job_title_ratio(lines, indexes) < _Ratio.PURE_TITLE_STYLE:
            yield [index for index in indexes if index not in continuation_indexes]
            if job_title_indexes := [index for index in indexes if _has_job_title(lines[index])]:
                yield job_title_indexes
        else:
            yield indexes


def _group_possible_titles_by_style(lines: list[Line]) -> list[list[int]]:
    """Return the indexes of the `lines` that may be titles, as one list for each style (equivalent markup)."""
    indexes_by_style = defaultdict(list)
    for index, line in enumerate(lines):
        if line.text and len(line.text) < _MAX_TITLE_LINE_LENGTH and classification.may_be_title(extract_title(line)):
            indexes_by_style[line.style_id].append(index)
    return list(indexes_by_style.values())


def _compute_job_title_ratio(lines: list[Line], indexes: list[int]) -> float:
    """Return the fraction of the lines at `indexes`, which must not be empty, that are job titles."""
    return fmean(_has_job_title(lines[index]) for index in indexes)


def _has_job_title(line: Line) -> bool:
    """Return True if the title in `line` names an occupation, and is not a news or marketing headline."""
    return classification.is_job_title(extract_title(line))


def _has_title_markup(line: Line) -> bool:
    """Return True if `line` has a link or is bold, or is plain text and so cannot show either."""
    _, is_bold = line.prominence
    return bool(line.links) or is_bold or not line.block_ids


def _list_evidence(card: Card) -> list[str]:
    """Return the keys of `_EVIDENCE_WEIGHTS` for the features that `card` has."""
    advert = card.advert
    has_other_label = any(fragment.field == "other" for fragment in card.fragments)
    features = {
        "recognised location": (
            advert.location and classification.score_location_likelihood(advert.location) > LIKELY_LOCATION_THRESHOLD
        ),
        "location": advert.location,
        "company": advert.company,
        "pay": _PAY_AMOUNT.search(advert.salary or "") or card.has_text_type(TextType.PAY_WITHOUT_AMOUNT),
        "work type or workplace": advert.work_type or advert.workplace,
        "age or other label": has_other_label or card.has_text_type(TextType.AGE),
        "job button": card.has_text_type(TextType.JOB_BUTTON),
        "job term in URL": card.urls and _JOB_TERM_IN_URL.search(unquote(card.urls[0]), _URL_SCHEME_LENGTH),
    }
    return [feature for feature, is_present in features.items() if is_present]


def _sum_weights(features: list[str]) -> float:
    """Return the total weight of `features`, which are keys of `_EVIDENCE_WEIGHTS`."""
    return sum(_EVIDENCE_WEIGHTS[feature] for feature in features)


def _score_evidence(card: Card) -> float:
    """Return the total weight of the evidence that `card` describes a job."""
    return _sum_weights(_list_evidence(card))


def _is_saved_search(card: Card) -> bool:
    """Return True if `card` is a saved search: it has a job count ("19 jobs"), and not both pay and a company.

    Only its first three fragments are searched for the count.
    """
    has_job_count = any(
        fragment.text_type != TextType.PROSE and classification.contains_job_count(fragment.text)
        for fragment in card.fragments[:_MAX_JOB_COUNT_FRAGMENT_COUNT]
    )
    return has_job_count and not (card.advert.salary and card.advert.company)


def _has_non_job_content(card: Card) -> bool:
    """Return True if a button or a term shows that `card` is not a job but, say, a course or a salary guide's row.

    Its company and its prose are not searched.
    """
    return any(
        fragment.text_type == TextType.NON_JOB_BUTTON or ALERT_TERMS.contains_phrase("non-job term", fragment.text)
        for fragment in card.fragments
        if fragment.text_type != TextType.PROSE and fragment.text != card.advert.company
    )


def _is_non_job_card(card: Card) -> bool:
    """Return True if `card` is a saved search or the heading of a list, or has non-job content."""
    return (
        _is_saved_search(card) or _has_non_job_content(card) or ALERT_TERMS.contains_phrase("list of jobs", card.title)
    )


def _select_list_members(cards: list[Card]) -> list[Card]:
    """Return those of `cards`, which are a list of jobs, that are not a heading, a promotion or a saved search.

    A card with a job title needs a link or any evidence. One whose title reads like a news headline needs an occupation
    in it, and the median evidence of those with job titles. Any other needs a link, details and a little evidence.
    """
    scores = [_score_evidence(card) for card in cards if classification.is_job_title(card.title)]
    scores = scores or [_MinEvidence.LIST_MEMBER]  # Removing a company's name may leave no title with an occupation.

    def is_member(card: Card) -> bool:
        if _is_non_job_card(card):
            return False
        if classification.is_job_title(card.title):
            return bool(card.urls or _score_evidence(card))
        if classification.is_headline(card.title):
            return classification.contains_occupation(card.title) and _score_evidence(card) >= median(scores) > 0
        return bool(card.urls and card.fragments) and _score_evidence(card) >= min(_MinEvidence.LIST_MEMBER, *scores)

    return list(filter(is_member, cards))


def _add_similar_cards(job_cards: list[Card], all_cards: list[Card]) -> list[Card]:
    """Return `job_cards` and, if they are enough to confirm the layout, the similar ones in `all_cards`, in order.

    Confirmation takes at least three cards and 60% of `all_cards`. Similarity is to the first of `job_cards`.
    """
    if len(job_cards) < max(_MIN_CONFIRMED_LAYOUT_CARD_COUNT, len(all_cards) * _Ratio.CONFIRMED_LAYOUT):
        return job_cards
    selected_cards = []
    for card in all_cards:
        if card in job_cards:
            selected_cards.append(card)
        elif _is_similar_card(card, job_cards[0]):
            logger.debug("Card %.80r is included: it resembles the %d cards that pass", card.title, len(job_cards))
            selected_cards.append(card)
    return selected_cards


def _is_similar_card(card: Card, job_card: Card) -> bool:
    """Return True if `card` resembles the accepted `job_card`, has a link, and shows no sign of not being a job.

    They resemble each other if each has a `TextType.NAME` fragment, such as a company or a town, in the same style.
    """
    name_style_ids = {fragment.style_id for fragment in job_card.fragments if fragment.text_type == TextType.NAME}
    has_matching_name = any(
        fragment.text_type == TextType.NAME and fragment.style_id in name_style_ids for fragment in card.fragments
    )
    is_non_job = classification.is_headline(card.title) or _is_non_job_card(card)
    return bool(card.urls) and has_matching_name and not is_non_job
