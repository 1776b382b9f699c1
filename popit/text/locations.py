"""Comparison of the wording of two postings' locations, which tells whether they can be the same job."""

import re
from collections.abc import Set
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from popit.text import gazetteer
from popit.text.cleaning import strip_accents
from popit.text.gazetteer import PlaceKind
from popit.text.patterns import UK_INWARD_CODE, UK_OUTWARD_CODE

_COMPONENT_SEPARATOR = re.compile(r"[,;:()\[\]|/·]| [-–—] ")
_WORD = re.compile(r"\w+")
_REMOTE = re.compile(r"\b(?:remote(?:ly)?|wfh|(?:work(?:ing)? )?from home|home[ -]based)\b")
_WORK_ARRANGEMENT = re.compile(
    r"""\b(?:
      \d(?:-\d)?\ ?x?\ ?days?(?:\ (?:a|per)\ (?:week|month))?   # 2 days a week
    | hybrid | on[\ -]?site | office | fully | flexible | working | based
    )\b""",
    re.VERBOSE,
)
_POSTCODE = re.compile(rf"\b(?:({UK_OUTWARD_CODE})(?: ?{UK_INWARD_CODE})?|(\d{{4,5}}))\b")  # "EC2A 4NE", "LS1", "78701"
_STOP_WORDS = frozenset("city of the greater area central centre metropolitan in and uk gb".split())
_COMPASS_DIRECTIONS = frozenset("north south east west".split())
_UK_NAMES = ("united kingdom", "great britain")


class LocationDetail(Enum):
    """A kind of qualifier of a town, which one advert for a job may include and another may omit."""

    NATION = auto()
    REGION = auto()
    COUNTY = auto()
    COMPASS_DIRECTION = auto()
    POSTCODE = auto()


class Location(NamedTuple):
    """A parsed location. All of its words are in lower case."""

    town: frozenset[str] = frozenset()  # The words of the first component that is not a UK area.
    details: frozenset[tuple[LocationDetail, str]] = frozenset()
    # The words of any further such components. They may indicate another country: "London, Ontario".
    extra_words: frozenset[str] = frozenset()
    is_remote: bool = False

    @property
    def name_words(self) -> frozenset[str]:
        """The words of the town and of any further names that are not UK areas, such as "ontario" or a district."""
        return self.town | self.extra_words

    def get_details(self, kind: LocationDetail) -> set[str]:
        """Return the values of the details of type `kind`."""
        return {value for detail_kind, value in self.details if detail_kind == kind}


@lru_cache(maxsize=4096)
def parse_location(location: str | None) -> Location:
    """Split `location` into its town, details and extra words, all in lower case and without accents.

    The details are its postcodes, UK counties, regions and nations, and the town's compass direction. The town is the
    first other name, and any later ones give the extra words, as "ontario" in "London, Ontario". A term such as
    "remote" sets `is_remote`. Other work arrangements, such as "hybrid", are discarded.
    """
    text = strip_accents(location or "").lower()
    details = {(LocationDetail.POSTCODE, uk_code or numeric_code) for uk_code, numeric_code in _POSTCODE.findall(text)}
    names_text = _POSTCODE.sub(",", _WORK_ARRANGEMENT.sub(",", _REMOTE.sub(",", text)))
    kind_by_area = _load_kinds_by_uk_area()
    components: list[list[str]] = []
    for words in map(_tokenize_name, _COMPONENT_SEPARATOR.split(names_text)):
        name = " ".join(words)
        if name in kind_by_area:
            details.add((kind_by_area[name], name))
        elif words and name not in _UK_NAMES and words not in components:
            components.append(words)

    town_words, *extra_components = components or [[]]
    if directions := _COMPASS_DIRECTIONS.intersection(town_words):
        details.add((LocationDetail.COMPASS_DIRECTION, " ".join(sorted(directions))))
    return Location(
        town=frozenset(town_words) - _COMPASS_DIRECTIONS,
        details=frozenset(details),
        extra_words=frozenset(word for words in extra_components for word in words) - frozenset(town_words),
        is_remote=bool(_REMOTE.search(text)),
    )


def are_same_location(first: Location, second: Location, *, is_same_advertiser: bool) -> bool:
    """Return True if `first` and `second` have the same town and compatible details, or have no town and are equal.

    Extra words must be in both or neither. For these and each kind of detail, one set must include the other. With
    `is_same_advertiser`, the extra words, county, compass direction and postcode must be equal, because one advertiser
    varies them only to distinguish locations.
    """
    if first.town != second.town or bool(first.extra_words) != bool(second.extra_words):
        return False
    if not first.town:
        return first == second
    if is_same_advertiser:
        exact_kinds = (LocationDetail.COUNTY, LocationDetail.COMPASS_DIRECTION, LocationDetail.POSTCODE)
        if first.extra_words != second.extra_words:
            return False
        if any(first.get_details(kind) != second.get_details(kind) for kind in exact_kinds):
            return False
    are_details_compatible = all(
        _is_either_subset(first.get_details(kind), second.get_details(kind)) for kind in LocationDetail
    )
    return are_details_compatible and _is_either_subset(first.extra_words, second.extra_words)


def may_locations_overlap(first: Location, second: Location) -> bool:
    """Return True if the town of `first` or `second` shares a word with the other's `name_words`, or is empty.

    "London" may overlap "Stratford, London", and a location with no town, such as "Remote", may overlap any other.
    """
    return not (first.town and second.town) or bool(first.town & second.name_words or second.town & first.name_words)


def _tokenize_name(text: str) -> list[str]:
    """Return the words of the lower-case `text`, without stop words such as "greater" and "city"."""
    return [word for word in _WORD.findall(text) if word not in _STOP_WORDS]


def _is_either_subset(first: Set[str], second: Set[str]) -> bool:
    return first <= second or second <= first


@cache
def _load_kinds_by_uk_area() -> dict[str, LocationDetail]:
    """Map the name of each prominent British area, without stop words, to NATION, REGION or COUNTY.

    An area that has the name of a prominent town is omitted.
    """
    details_by_kind = {
        PlaceKind.STATE: LocationDetail.NATION,
        PlaceKind.REGION: LocationDetail.REGION,
        PlaceKind.COUNTY: LocationDetail.COUNTY,
    }
    town_keys = gazetteer.load_prominent_keys(PlaceKind.TOWN, country="GB")
    return {
        name: detail
        for kind, detail in details_by_kind.items()
        for key in gazetteer.load_prominent_keys(kind, country="GB")
        if (name := " ".join(_tokenize_name(key))) not in town_keys
    }
