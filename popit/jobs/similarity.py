"""Pairwise matching of postings: the rules that decide whether two adverts describe the same job.

The rules compare the adverts' stated attributes, and then their texts. MinHash overlap is a cheap filter for the
texts, and the containment of one shingle set in the other is the exact measure. A false merge hides a job from the
user, so an uncertain pair is only flagged as a possible duplicate.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from popit.jobs.models import Posting, TrackedApplication, compute_short_hash
from popit.parsing import boards, minhash
from popit.parsing.attributes.pay_units import to_day_rate
from popit.store.models import MIN_FULL_ADVERT_LENGTH
from popit.text import locations
from popit.text.normalization import Purpose, tokenize, tokenize_company, tokenize_title
from popit.text.segmentation import split_sentences

# Thresholds. After changing one, increment `cluster_index.CLUSTERING_VERSION`.
# Text:
MIN_MINHASH_OVERLAP_COUNT = 3  # The hashes that two signatures must share for the texts to be compared in full.
_MIN_DISTINCTIVE_SHINGLE_COUNT = 10  # A text with fewer is too generic to identify a job. Affects stored repost keys.
_MIN_SHINGLE_CONTAINMENT = 0.6  # The fraction of the shorter text's shingles that the longer text must contain.
_SHINGLES_PER_EDIT = 4  # Changing one word changes this many shingles.
_MIN_FULL_TEXT_LENGTH_RATIO = 0.5  # A text that is shorter than this fraction of another may be a snippet of it.
_MIN_DUTY_TOKEN_COUNT = 4  # A sentence with this many new content tokens describes work, even if it has boilerplate.
_MIN_CONTENT_TOKEN_LENGTH = 4  # Shorter tokens do not count towards `_MIN_DUTY_TOKEN_COUNT`.
_OPENING_LENGTH = 600  # The characters at the start of a text that are searched for a town's name.
# Pay, as the ratio of the higher day rate to the lower:
_MAX_EQUAL_RATE_RATIO = 1.05  # Rates within this count as equal.
_MAX_REPOST_RATE_RATIO = 1.2  # Between an advert and the same company's repost.
_MAX_CROSS_AGENCY_RATE_RATIO = 1.5  # Between any two adverts for one job, since each agency takes its own margin.
# Other attributes:
_MIN_SKILL_OVERLAP_COEFFICIENT = 0.6  # The fraction of the smaller skill set that a reworded advert must share.
_MIN_REFERENCE_LENGTH = 4  # A shorter reference, such as a bare "JS", identifies nothing.

# A shingle set takes twenty times the memory of its text, so only those of the latest comparisons are cached.
_TEXT_CACHE_SIZE = 32

_WORKING_HOURS_PATTERN = re.compile(r"\b(full|part)[ -]?time\b")
_DIVISION_TOKENS = frozenset(
    "technology it consulting solutions resourcing resources services digital staffing io ai com".split()
)
# Token prefixes of the text that an agency adds to its client's: "Send us your CV", "Our client is seeking".
_BOILERPLATE_TOKEN_PATTERN = re.compile(
    rb"appl(?:y|ication)|cv|client|recruit|contact|call|agency|vacanc|opportunit|hiring|looking|seeking|interest"
    rb"|behalf|urgent|rate|ir35|duration|location|start|consultant|refer|candidates|email|website|send|please|today"
)

TokenSet = frozenset[str]


class MatchResult(Enum):
    """Whether two postings advertise the same job."""

    SAME = auto()
    POSSIBLY_SAME = auto()
    DIFFERENT = auto()


class Comparison(NamedTuple):
    """The result of comparing two postings, and the rule that gave it."""

    result: MatchResult
    rule: str = ""  # For the log. Empty if `result` is DIFFERENT.


_NO_MATCH = Comparison(MatchResult.DIFFERENT)


# Features

_compute_cached_shingles = lru_cache(maxsize=_TEXT_CACHE_SIZE)(minhash.compute_shingles)


@lru_cache(maxsize=_TEXT_CACHE_SIZE)
def _compute_cached_vocabulary(text: str) -> set[bytes]:
    """Return the lower-case words of the advert `text`, without rates, dates and legal boilerplate.

    The set is cached, so callers must not modify it.
    """
    return set(minhash.tokenize_advert(text))


class PostingFeatures:
    """The normalised attributes by which a posting, or the advert of an application, is compared."""

    def __init__(self, listing: Posting | TrackedApplication) -> None:
        """Derive the features from the advert of `listing`, computing its MinHash signature if none is stored."""
        self.advert = advert = listing.advert
        self.is_application = isinstance(listing, TrackedApplication)
        self.source = listing.record.source
        self.text = advert.description or ""
        self.signature = listing.record.signature or minhash.compute_signature(self.text)
        self.day_rate = to_day_rate(advert.pay)
        self.reference = advert.ref if len(advert.ref or "") >= _MIN_REFERENCE_LENGTH else None
        self.working_hours = frozenset(_WORKING_HOURS_PATTERN.findall((advert.work_type or "").lower()))
        self.location = locations.parse_location(advert.location)
        self.title_tokens = tokenize_title(advert.job_title, Purpose.CLUSTERING) - self.location.name_words
        self.company_tokens = frozenset(tokenize_company(advert.company, Purpose.CLUSTERING))
        # "Hays" and "Hays Technology" share their boilerplate.
        self.parent_company_tokens = self.company_tokens - _DIVISION_TOKENS
        self.advert_key = self._build_advert_key()

    def _build_advert_key(self) -> str:
        """Return a key that is equal for postings of the same advert on the same board, or "" if there is no link."""
        advert = self.advert
        if advert.link_is_personal:  # The link differs in each mail, so only the content identifies the advert.
            card_fields = (self.source, advert.job_title, advert.company, advert.location, advert.salary, advert.ref)
            return compute_short_hash(*card_fields, self.signature.text_hash)
        if not advert.job_url:
            return ""
        # A URL with no advert id may be a search page that several adverts link to.
        fallback_key = f"{advert.job_url} {self.signature.text_hash} {self.day_rate}"
        return boards.get_advert_id(self.source, advert.job_url) or fallback_key

    @property
    def shingles(self) -> set[bytes]:
        """The shingles of the description."""
        return _compute_cached_shingles(self.text)

    @property
    def vocabulary(self) -> set[bytes]:
        """The distinct lower-case words of the description, without rates, dates and legal boilerplate."""
        return _compute_cached_vocabulary(self.text)


def compute_repost_keys(posting: Posting) -> list[str]:
    """Return hashes that identify a repost of `posting` after it has expired and can no longer be compared.

    One covers its link and title. A second covers its text and terms, if the text is distinctive. The hashes are
    stored, so their inputs must not change.
    """
    features, advert = PostingFeatures(posting), posting.advert
    title_tokens = sorted(features.title_tokens)
    repost_keys = [compute_short_hash(features.advert_key or posting.key, title_tokens)]
    if _has_distinctive_text(features):
        location_tokens = sorted(tokenize(advert.location))
        company_tokens = sorted(features.company_tokens) if advert.is_snippet else None
        terms = advert.ir35, advert.clearance, advert.engagement
        repost_keys.append(
            compute_short_hash(features.signature.text_hash, title_tokens, location_tokens, company_tokens, *terms)
        )
    return repost_keys


# Attribute comparison


def _is_either_subset(first: TokenSet | set[str], second: TokenSet | set[str]) -> bool:
    return first <= second or second <= first


def _has_same_parent_company(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if both name a company, and the names are equal without division words such as "Technology"."""
    return bool(first.parent_company_tokens) and first.parent_company_tokens == second.parent_company_tokens


def _has_same_reference(first: PostingFeatures, second: PostingFeatures) -> bool:
    return bool(first.reference) and first.reference == second.reference


def _are_sibling_postings(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if one company posted both on one board without a shared reference, so any difference is intended."""
    return (
        _has_same_parent_company(first, second)
        and first.source == second.source
        and not _has_same_reference(first, second)
    )


def _are_locations_compatible(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the adverts state the same town with no conflicting detail, or neither states a location.

    Locations with no town, such as "Remote", must be equal. If only one advert states a location, return True only if
    either is an application or they share a reference.
    """
    if bool(first.advert.location) != bool(second.advert.location):
        return first.is_application or second.is_application or _has_same_reference(first, second)
    are_siblings = _are_sibling_postings(first, second)
    return locations.are_same_location(first.location, second.location, is_same_advertiser=are_siblings)


def _are_rates_compatible(
    first: PostingFeatures, second: PostingFeatures, max_ratio: float = _MAX_EQUAL_RATE_RATIO
) -> bool:
    """Return True if either day rate is unknown, or if they are in one currency and within `max_ratio`."""
    if not (first.day_rate and second.day_rate and first.advert.pay and second.advert.pay):
        return True
    currencies = {first.advert.pay.currency, second.advert.pay.currency} - {None}
    ratio = max(first.day_rate, second.day_rate) / min(first.day_rate, second.day_rate)
    return len(currencies) <= 1 and ratio <= max_ratio


def _are_fields_compatible(first: PostingFeatures, second: PostingFeatures, *field_names: str) -> bool:
    """Return True if the adverts have equal values for each of `field_names` that both state."""
    return all(len({getattr(first.advert, name), getattr(second.advert, name)} - {None}) <= 1 for name in field_names)


def _are_clearances_compatible(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the security clearances are equal, or if a snippet or an application states none.

    A full advert that names no clearance requires none. Sibling postings (`_are_sibling_postings`) must be equal.
    """
    if first.advert.clearance == second.advert.clearance:
        return True
    may_be_omitted = any(
        features.advert.is_snippet or features.is_application
        for features in (first, second)
        if not features.advert.clearance
    )
    return may_be_omitted and not _are_sibling_postings(first, second)


def _are_terms_compatible(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the working hours, clearances, engagement types and workplace types do not conflict."""
    return (
        _is_either_subset(first.working_hours, second.working_hours)
        and _are_clearances_compatible(first, second)
        and _are_fields_compatible(first, second, "engagement", "workplace")
    )


def are_attributes_compatible(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the stated attributes of `first` and `second` allow them to be one job.

    This compares the location, working hours, clearance, engagement, workplace and day rate. A location or clearance
    that only one states may be a conflict. Day rates may differ by a factor of `_MAX_CROSS_AGENCY_RATE_RATIO`. IR35
    status counts only within one parent company.
    """
    if _has_same_parent_company(first, second) and not _are_fields_compatible(first, second, "ir35"):
        return False
    return (
        _are_locations_compatible(first, second)
        and _are_terms_compatible(first, second)
        and _are_rates_compatible(first, second, _MAX_CROSS_AGENCY_RATE_RATIO)
    )


# Text comparison


def _has_distinctive_text(features: PostingFeatures) -> bool:
    """Return True if the advert has enough shingles for its MinHash signature to identify it."""
    return len(features.signature.min_hashes) >= _MIN_DISTINCTIVE_SHINGLE_COUNT


def _has_identical_text(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the descriptions have the same word sequence, ignoring case, rates, dates and legal boilerplate.

    Two empty descriptions are identical.
    """
    return first.signature.text_hash == second.signature.text_hash


def _count_minhash_overlap(first: PostingFeatures, second: PostingFeatures) -> int:
    """Return the number of hashes in both MinHash signatures, which estimates how much text the adverts share."""
    return len(set(first.signature.min_hashes).intersection(second.signature.min_hashes))


def _is_either_text_partial(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the shorter text is too short for a full advert, or much shorter than the longer one."""
    shorter_length, longer_length = sorted((len(first.text), len(second.text)))
    return shorter_length < max(MIN_FULL_ADVERT_LENGTH, longer_length * _MIN_FULL_TEXT_LENGTH_RATIO)


def _count_unshared_shingles(first: PostingFeatures, second: PostingFeatures) -> int | None:
    """Return how many of the shorter text's shingles the longer text lacks, or None if they share too few to match.

    An empty text gives None. Identical texts give 0 if they are distinctive or from one parent company, and else None.
    """
    if not (first.text and second.text):
        return None
    if _has_identical_text(first, second):
        return 0 if _has_distinctive_text(first) or _has_same_parent_company(first, second) else None
    if _count_minhash_overlap(first, second) < MIN_MINHASH_OVERLAP_COUNT and not _is_either_text_partial(first, second):
        return None
    shorter, longer = sorted((first, second), key=lambda features: len(features.shingles))
    unshared_count = len(shorter.shingles - longer.shingles)
    shared_count = len(shorter.shingles) - unshared_count
    if shared_count < max(_MIN_DISTINCTIVE_SHINGLE_COUNT, _MIN_SHINGLE_CONTAINMENT * len(shorter.shingles)):
        return None
    if unshared_count and shorter.text.endswith(("…", "...")):
        return unshared_count - 1  # Its last word may be truncated.
    return unshared_count


def _iter_sentences(features: PostingFeatures) -> Iterator[str]:
    return filter(None, split_sentences(features.text))


def _is_agency_boilerplate(sentence: str, features: PostingFeatures, baseline: PostingFeatures) -> bool:
    """Return True if `sentence`, from the advert `features`, is about the agency or applying, and not the work.

    It must have a word of the company's name or one such as "apply" or "client", and fewer than `_MIN_DUTY_TOKEN_COUNT`
    other content words that the advert `baseline` lacks.
    """
    company_tokens = {token.encode() for token in features.company_tokens}
    tokens = set(minhash.tokenize_advert(sentence))
    content_tokens = {token for token in tokens - company_tokens if not _BOILERPLATE_TOKEN_PATTERN.match(token)}
    new_tokens = [token for token in content_tokens - baseline.vocabulary if len(token) >= _MIN_CONTENT_TOKEN_LENGTH]
    return len(content_tokens) < len(tokens) and len(new_tokens) < _MIN_DUTY_TOKEN_COUNT


def _has_extra_duties(features: PostingFeatures, baseline: PostingFeatures) -> bool:
    """Return True if the description of `features` has a sentence about the work that `baseline` lacks.

    Agency boilerplate does not count, nor does a sentence with no more new shingles than changing one word causes.
    """
    return any(
        len(minhash.compute_shingles(sentence) - baseline.shingles) > _SHINGLES_PER_EDIT
        and not _is_agency_boilerplate(sentence, features, baseline)
        for sentence in _iter_sentences(features)
    )


def _has_extra_tokens(features: PostingFeatures, baseline: PostingFeatures) -> bool:
    """Return True if `features` has any token outside boilerplate that `baseline` lacks, as in "German is required"."""
    return any(
        not baseline.vocabulary.issuperset(minhash.tokenize_advert(sentence))
        and not _is_agency_boilerplate(sentence, features, baseline)
        for sentence in _iter_sentences(features)
    )


def _is_shared_text_boilerplate(first: PostingFeatures, second: PostingFeatures, unshared_count: int) -> bool:
    """Return True if the adverts describe different work, so that the text that they share is only boilerplate.

    `unshared_count` is the number of the shorter text's shingles that the longer lacks. Within one parent company, it
    must exceed what changing one word causes, and the adverts must not share a reference. Between companies, it must be
    positive, and each advert must have a duty that the other lacks.
    """
    if _has_same_parent_company(first, second):
        return unshared_count > _SHINGLES_PER_EDIT and not _has_same_reference(first, second)
    return bool(unshared_count) and _has_extra_duties(first, second) and _has_extra_duties(second, first)


# Matching rules


def _is_same_advert(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if the postings are one advert on one board, with no conflicting company and a similar title.

    They must share a non-empty `advert_key`, which is normally the advert's id in its link. The titles must have the
    same numbers, and either one has all the other's tokens, or no more tokens differ than are shared.
    """
    if not first.advert_key or first.advert_key != second.advert_key:
        return False
    if first.parent_company_tokens and second.parent_company_tokens and not _has_same_parent_company(first, second):
        return False
    changed_tokens = first.title_tokens ^ second.title_tokens
    if any(token.isdigit() for token in changed_tokens):
        return False
    shared_tokens = first.title_tokens & second.title_tokens
    return len(changed_tokens) <= len(shared_tokens) or _is_either_subset(first.title_tokens, second.title_tokens)


def _is_repost(first: PostingFeatures, second: PostingFeatures, unshared_count: int) -> bool:
    """Return True if one of a company's two adverts, which differ by `unshared_count` shingles, repeats the other.

    All of a company's adverts share its boilerplate, so the texts must be almost identical. Day rates must also be
    compatible, unless the adverts share a reference and have full or identical texts.
    """
    is_identical = _has_identical_text(first, second)
    if not is_identical and _is_either_text_partial(first, second):
        max_unshared_count = _SHINGLES_PER_EDIT if _has_same_reference(first, second) else 0
        return unshared_count <= max_unshared_count and _are_rates_compatible(first, second)
    if _has_same_reference(first, second):
        return unshared_count <= _SHINGLES_PER_EDIT
    if not is_identical and (unshared_count or _has_extra_tokens(first, second) or _has_extra_tokens(second, first)):
        return False
    return _are_rates_compatible(first, second, _MAX_REPOST_RATE_RATIO)


def _compare_by_text(first: PostingFeatures, second: PostingFeatures, *, is_merge_allowed: bool) -> Comparison:
    """Compare the adverts' descriptions, giving DIFFERENT if they share too little text or only boilerplate.

    Otherwise the result is SAME or POSSIBLY_SAME. SAME needs `is_merge_allowed`, and one advert to have all the other's
    skills. It also needs `_is_repost` within one parent company, or else compatible day rates or two full texts.
    """
    unshared_count = _count_unshared_shingles(first, second)
    if unshared_count is None or _is_shared_text_boilerplate(first, second, unshared_count):
        return _NO_MATCH
    if not is_merge_allowed:
        return Comparison(MatchResult.POSSIBLY_SAME, "shared text, but a different title, location, term or pay")
    if not _is_either_subset(set(first.advert.skills), set(second.advert.skills)):
        return Comparison(MatchResult.POSSIBLY_SAME, "shared text, but different skills")
    if _has_same_parent_company(first, second):
        if _is_repost(first, second, unshared_count):
            return Comparison(MatchResult.SAME, "repost of the same text by the same company")
        return Comparison(MatchResult.POSSIBLY_SAME, "shared text from the same company, but edited text or pay")
    # Each agency adds its own boilerplate to its client's text.
    if _are_rates_compatible(first, second) or not _is_either_text_partial(first, second):
        return Comparison(MatchResult.SAME, "same title and shared text from different companies")
    return Comparison(MatchResult.POSSIBLY_SAME, "shared snippet from different companies, but different pay")


def _compare_by_company(first: PostingFeatures, second: PostingFeatures) -> Comparison:
    """Compare two adverts with equal titles and compatible attributes by company, board, reference and pay.

    The result is DIFFERENT unless the companies match and at least one advert is a snippet. It is then SAME for
    different boards with compatible day rates, or for an application if the references match or either has no link.
    Otherwise it is POSSIBLY_SAME for two snippets with compatible day rates, or if a description is missing.
    """
    has_application = first.is_application or second.is_application
    is_same_company = bool(first.company_tokens) and first.company_tokens == second.company_tokens
    if not (is_same_company or (has_application and _has_same_parent_company(first, second))):
        return _NO_MATCH
    if not (first.advert.is_snippet or second.advert.is_snippet):
        return _NO_MATCH
    if first.source != second.source and _are_rates_compatible(first, second):
        return Comparison(MatchResult.SAME, "same title and company on different boards")
    if has_application and (_has_same_reference(first, second) or not (first.advert_key and second.advert_key)):
        return Comparison(MatchResult.SAME, "application with the same title and company")
    if first.advert.is_snippet and second.advert.is_snippet and _are_rates_compatible(first, second):
        return Comparison(MatchResult.POSSIBLY_SAME, "two snippets with the same title and company")
    if not (first.text and second.text):
        return Comparison(MatchResult.POSSIBLY_SAME, "same title and company, with no description to compare")
    return _NO_MATCH


def compare_postings(first: PostingFeatures, second: PostingFeatures) -> Comparison:
    """Return SAME, POSSIBLY_SAME or DIFFERENT, with its rule, judging by links, companies and texts in turn.

    Unless `first` and `second` are the same advert, SAME needs equal titles and `are_attributes_compatible`, and
    POSSIBLY_SAME needs one title to contain the words of the other, and locations that may overlap.
    """
    if _is_same_advert(first, second):
        return Comparison(MatchResult.SAME, "same advert on the same board")
    are_titles_similar = _is_either_subset(first.title_tokens, second.title_tokens)
    if not (are_titles_similar and locations.may_locations_overlap(first.location, second.location)):
        return _NO_MATCH
    is_merge_allowed = first.title_tokens == second.title_tokens and are_attributes_compatible(first, second)
    company_comparison = _compare_by_company(first, second) if is_merge_allowed else _NO_MATCH
    if company_comparison.result == MatchResult.SAME:
        return company_comparison
    text_comparison = _compare_by_text(first, second, is_merge_allowed=is_merge_allowed)
    return company_comparison if text_comparison.result == MatchResult.DIFFERENT else text_comparison


def _contains_town(features: PostingFeatures, town_tokens: TokenSet) -> bool:
    """Return True if `town_tokens` is not empty, and is in the location or the opening text of `features`."""
    tokens = features.location.name_words | tokenize(features.text[:_OPENING_LENGTH])
    return bool(town_tokens) and town_tokens <= tokens


def is_reworded(first: PostingFeatures, second: PostingFeatures) -> bool:
    """Return True if `first` and `second` seem to be one job that two companies have described in their own words.

    They must share almost no text, state about the same day rate, and not conflict in IR35 status or engagement. One
    must name the other's town. Most of the smaller skill set, which may be empty, must be in the larger. Titles are not
    compared, so the caller must check them.
    """
    if _has_same_parent_company(first, second) or _count_minhash_overlap(first, second) >= MIN_MINHASH_OVERLAP_COUNT:
        return False
    if not (first.day_rate and second.day_rate and _are_rates_compatible(first, second)):
        return False
    if not _are_fields_compatible(first, second, "ir35", "engagement"):
        return False
    if not (_contains_town(first, second.location.town) or _contains_town(second, first.location.town)):
        return False
    first_skills, second_skills = set(first.advert.skills), set(second.advert.skills)
    smaller_count = min(len(first_skills), len(second_skills))
    return len(first_skills & second_skills) >= _MIN_SKILL_OVERLAP_COEFFICIENT * smaller_count
