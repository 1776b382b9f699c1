"""Geocoding: finding the places that a free-text location names, and choosing between namesakes.

A location is split into components, whose names are found by longest match. A name is then narrowed by the area that
follows it ("Roseville, CA"), and otherwise by the user's country and by population.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from popit.text import gazetteer
from popit.text.gazetteer import Place, PlaceKind
from popit.text.patterns import UK_INWARD_CODE, UK_OUTWARD_CODE
from popit.text.vocabulary import LOCATION_TERMS

# The thresholds that choose between namesakes.
_FOREIGN_DOMINANCE_RATIO = 100  # A namesake abroad counts only if it is this many times the size of the one at home.
_PLAUSIBILITY_RATIO = 50  # A namesake that is smaller than the largest by more than this factor is dropped.
_COUNTRY_DOMINANCE_RATIO = 15  # The same for a namesake that would make a location's country ambiguous.
_MIN_UNCONFIRMED_POPULATION = 50_000  # A smaller place abroad counts only if the name after it confirms it.
_MIN_DISTINCT_POPULATION = 10_000  # A smaller place often shares its name with a suburb that the gazetteer lacks.
_MAX_DISTRICT_DISTANCE_KM = 30  # "Stratford, London" is the Stratford that is this close to London.

_MAX_LOCATION_LENGTH = 200
_MAX_NAME_WORD_COUNT = 5
_ALTERNATIVE_SEPARATOR = re.compile(r"[;|/+]|(?<!,) or ")
_COMPONENT_SEPARATOR = re.compile(r"[,:()\[\]·•]| [-–—] ")
_UK_POSTCODE = re.compile(rf"\b({UK_OUTWARD_CODE})(?: ?{UK_INWARD_CODE})?\b", re.I)
_NUMBER = re.compile(r"\b\d\w*")


class Mention(NamedTuple):
    """One name in a location."""

    candidates: tuple[Place, ...]  # The places that it may mean, most likely first.
    is_vicinity: bool = False  # True for "Greater Boston", or a postcode.
    has_unknown_words: bool = False  # True for "Leeds General Infirmary".
    may_be_unlisted: bool = False  # True if it may well mean a namesake that the gazetteer lacks, as "Clifton" may.


class Geocoding(NamedTuple):
    """The places that a location names. An area that only qualifies a town is not among them."""

    mentions: tuple[Mention, ...]
    is_complete: bool  # False if a word is unknown, or a name has no plausible place: "Hythe, Germany".
    has_unnamed_locations: bool  # True for "Leeds + 2 more" or "Various".


def is_location_term(word: str) -> bool:
    """Return True if the lower-case `word` occurs in locations but names no place, such as "greater" or "hybrid"."""
    return any(word in LOCATION_TERMS.get_set(section) for section in ("filler", "vicinity", "unnamed location"))


def _match_longest_name(words: list[str], start_index: int) -> tuple[tuple[Place, ...], int]:
    """Return the places with the longest name at `start_index` in `words`, and its word count, or ((), 1).

    A name that consists of location terms, such as "South West" or "IN", counts only if it is all of `words`.
    """
    for word_count in range(min(_MAX_NAME_WORD_COUNT, len(words) - start_index), 0, -1):
        name_words = words[start_index : start_index + word_count]
        is_eligible = word_count == len(words) or not all(map(is_location_term, name_words))
        if is_eligible and (places := gazetteer.find_places(" ".join(name_words))):
            return places, word_count
    return (), 1


def _parse_component(component: str) -> tuple[list[Mention], bool]:
    """Return the place names in `component`, and whether it has a word that is neither a name nor a location term.

    `component` is a part of a location between separators such as commas. A name before a street word, as in "London
    Road", is skipped. Beside unknown words, a name may be a coincidence, so only a prominent place counts.
    """
    words = gazetteer.build_place_key(component).split()
    names, index, has_unknown_words, is_vicinity = [], 0, False, False
    while index < len(words):
        places, word_count = _match_longest_name(words, index)
        word, index = words[index], index + word_count
        if places and not LOCATION_TERMS.get_set("street").intersection(words[index : index + 1]):
            names.append(places)
        else:
            has_unknown_words |= not is_location_term(word)
            is_vicinity |= word in LOCATION_TERMS.get_set("vicinity")
    if has_unknown_words:
        names = [tuple(place for place in places if place.is_prominent) for places in names]
    return [Mention(places, is_vicinity, has_unknown_words) for places in names if places], has_unknown_words


def _drop_namesake_areas(places: Sequence[Place]) -> list[Place]:
    """Return `places` without any area that has a town among them with over 1/50 of its people: "Leeds" is the town."""
    towns = [place for place in places if place.kind == PlaceKind.TOWN]
    return [
        place
        for place in places
        if not any(place.contains(town) and town.population * _PLAUSIBILITY_RATIO > place.population for town in towns)
    ]


def _select_plausible(places: Sequence[Place], preferred_country: str | None) -> tuple[Place, ...]:
    """Return those of the namesakes `places` that their name is likely to mean. Both are ordered most populous first.

    An area is dropped in favour of its namesake town, and so is any place under 1/50 of the largest's population. If
    any is in `preferred_country`, the largest there is the reference, and one abroad must be over 100 times its size.
    """
    places = _drop_namesake_areas(places)
    domestic = [place for place in places if place.country == preferred_country]
    if not domestic:
        return tuple(place for place in places if place.population * _PLAUSIBILITY_RATIO >= places[0].population)
    foreign = [place for place in places if place.population > domestic[0].population * _FOREIGN_DOMINANCE_RATIO]
    return (
        *foreign,
        *(place for place in domestic if place.population * _PLAUSIBILITY_RATIO >= domestic[0].population),
    )


def is_part_of(place: Place, parent: Place) -> bool:
    """Return True if `place` is in the area `parent`, or close enough to the town `parent` to be its district."""
    if place.coordinates and parent.coordinates:
        return place.coordinates.compute_distance_km(parent.coordinates) <= _MAX_DISTRICT_DISTANCE_KM
    return parent.contains(place)


def _select_unconfirmed(mention: Mention, next_place: Place | None, home_country: str | None) -> tuple[Place, ...]:
    """Return the plausible candidates of a `mention` that `next_place`, the next in its address, doesn't confirm.

    Return () if the likeliest is a town and `next_place` is a state or larger. Also return () if it is outside the
    country of `next_place` (or else `home_country`), and is a minor town or has unknown words beside its name. Such a
    name is more likely that of a village or a building that the gazetteer lacks.
    """
    country = next_place.country if next_place else home_country
    candidates = _select_plausible(mention.candidates, country)
    place = candidates[0]
    if place.coordinates and next_place and next_place.kind >= PlaceKind.STATE:
        return ()
    is_minor_town = place.coordinates and place.population < _MIN_UNCONFIRMED_POPULATION
    is_doubtful = is_minor_town or (mention.has_unknown_words and country)
    return () if is_doubtful and place.country != country else candidates


def _may_be_unlisted(place: Place, parents: Sequence[Place], home_country: str | None) -> bool:
    """Return True if the name that was resolved to `place` may mean a namesake that the gazetteer lacks.

    That applies to a village, or a minor town outside `home_country`, unless it is confirmed by one of `parents`, the
    enclosing places that its address names. `home_country` and its nations, such as England, are too large to confirm.
    """
    is_abroad = home_country not in (None, place.country)
    is_minor = not place.is_prominent and (is_abroad or place.population < _MIN_DISTINCT_POPULATION)
    largest_kind = PlaceKind.REGION if place.country == "GB" else PlaceKind.STATE
    is_fixed = any(is_abroad or parent.kind <= largest_kind for parent in parents)
    return place.kind == PlaceKind.TOWN and is_minor and not is_fixed


def _resolve_mentions(mentions: list[Mention], home_country: str | None) -> tuple[list[Mention], bool]:
    """Return the `mentions` of one address with only their plausible candidates, and True if any had none.

    A name is narrowed by the place after it, and otherwise by `home_country` and population. A mention with no
    plausible candidate is omitted. So is an area that only qualifies the name before it, as in "Hythe, Kent".
    """
    resolved: list[Mention] = []
    parents: list[Place] = []  # The places that the name to the right may mean.
    has_dropped_names = False
    for mention in reversed(mentions):
        if places := [place for place in mention.candidates if any(parent.contains(place) for parent in parents)]:
            resolved.pop(0)
        else:
            places = [place for place in mention.candidates if any(is_part_of(place, parent) for parent in parents)]
        if places:
            candidates = _select_plausible(places, home_country)
        else:
            candidates = _select_unconfirmed(mention, resolved[0].candidates[0] if resolved else None, home_country)
        areas = [place for place in places or mention.candidates if place.kind != PlaceKind.TOWN]
        if candidates:
            may_be_unlisted = _may_be_unlisted(candidates[0], parents if places else [], home_country)
            resolved.insert(0, mention._replace(candidates=candidates, may_be_unlisted=may_be_unlisted))
            parents = [*candidates, *areas]
        else:
            has_dropped_names = True
    return resolved, has_dropped_names


def _iter_postcode_mentions(text: str) -> Iterator[Mention]:
    """Yield an approximate mention of the town of each British postcode in `text`."""
    for outward_code in _UK_POSTCODE.findall(text):
        letters = re.split(r"\d", outward_code.lower())[0]
        if places := gazetteer.find_places(gazetteer.POSTCODE_KEY_PREFIX + letters):
            yield Mention(places, is_vicinity=True)


@lru_cache(maxsize=8192)
def geocode_location(location: str, home_country: str | None = None) -> Geocoding:
    """Return the places in the first 200 characters of `location`, preferring namesakes in `home_country` (ISO code).

    The town of a British postcode is returned instead if no name is more precise and certain: that is, if each is the
    UK, one of its nations, or a minor place that may have a namesake that the gazetteer lacks.
    """
    text = location[:_MAX_LOCATION_LENGTH]
    mentions: list[Mention] = []
    is_complete = True
    for address in _ALTERNATIVE_SEPARATOR.split(_NUMBER.sub(" ", _UK_POSTCODE.sub(" ", text))):
        components = [_parse_component(component) for component in _COMPONENT_SEPARATOR.split(address)]
        resolved, has_dropped_names = _resolve_mentions(
            [item for items, _ in components for item in items], home_country
        )
        mentions += resolved
        is_complete &= not (has_dropped_names or any(has_unknown_words for _, has_unknown_words in components))
    certain_places = (item.candidates[0] for item in mentions if not item.may_be_unlisted)
    if all(place.country == "GB" and place.kind >= PlaceKind.STATE for place in certain_places):
        mentions = list(_iter_postcode_mentions(text)) or mentions
    has_unnamed_locations = LOCATION_TERMS.contains_phrase("unnamed location", text)
    return Geocoding(tuple(mentions), is_complete, has_unnamed_locations)


def find_country_code(location: str) -> str | None:
    """Return the ISO code of the country of the last place in `location`, or None if that is unknown or ambiguous.

    A group of countries, such as "Europe", gives "".
    """
    mentions = geocode_location(location).mentions
    if not mentions:
        return None
    largest, *others = mentions[-1].candidates
    rivals = (place for place in others if place.population * _COUNTRY_DOMINANCE_RATIO > largest.population)
    return largest.country if all(place.country == largest.country for place in rivals) else None
