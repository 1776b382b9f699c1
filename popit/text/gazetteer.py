"""Lookups in the gazetteer: an SQLite extract of GeoNames, which `tools/build_gazetteer.py` builds.

A division is the smallest administrative area that the gazetteer has in a country: a county, a state or the whole
country. Every town is in one division, and every area is a set of them.
"""

import math
import re
from enum import IntEnum
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from popit.text.cleaning import strip_accents

if TYPE_CHECKING:
    from sqlite3 import Connection

DATABASE_PATH = Path(__file__).with_name("data") / "gazetteer.sqlite"
COORDINATE_SCALE = 100  # Coordinates are stored in hundredths of a degree, which is about 1 km.
POSTCODE_KEY_PREFIX = "#"  # Precedes the letters of a British postcode area, in the key of its town.

_EARTH_RADIUS_KM = 6371
_KM_PER_DEGREE = math.radians(_EARTH_RADIUS_KM)
_WORD = re.compile(r"[^\W_]+")
_KEY_CHARACTERS = str.maketrans({"ß": "ss", "ø": "o", "ł": "l", "æ": "ae", "&": " and ", "'": "", "’": ""})
_ABBREVIATIONS = {"saint": "st", "sankt": "st", "mount": "mt", "fort": "ft"}


class PlaceKind(IntEnum):
    """The kinds of place. The values are stored in the database."""

    TOWN = 0
    COUNTY = 1
    REGION = 2  # Several counties or states.
    STATE = 3  # Also a province, or a nation of the United Kingdom.
    COUNTRY = 4
    CONTINENT = 5  # Any group of countries.


class Coordinates(NamedTuple):
    """A point, in degrees."""

    latitude: float
    longitude: float

    def compute_distance_km(self, other: "Coordinates") -> float:
        """Return the great-circle distance to `other`, by the haversine formula."""
        latitude, longitude, other_latitude, other_longitude = map(math.radians, (*self, *other))
        longitude_term = (
            math.cos(latitude) * math.cos(other_latitude) * math.sin((other_longitude - longitude) / 2) ** 2
        )
        haversine = math.sin((other_latitude - latitude) / 2) ** 2 + longitude_term
        return 2 * _EARTH_RADIUS_KM * math.asin(min(1, math.sqrt(haversine)))


class Place(NamedTuple):
    """A town or an area."""

    name: str
    kind: PlaceKind
    country: str  # An ISO 3166 code, or "" for a group of countries.
    population: int  # For an area, that of its towns.
    divisions: frozenset[int]
    coordinates: Coordinates | None  # None for an area.
    is_prominent: bool  # True if it is so well known by the name that was looked up that it needs no context.

    def contains(self, other: "Place") -> bool:
        """Return True if this is an area, and all of `other` is in it."""
        return self.kind != PlaceKind.TOWN and other.divisions <= self.divisions


class Country(NamedTuple):
    name: str
    currency: str
    divisions: frozenset[int]


class NearbyDivisions(NamedTuple):
    """The divisions within some distance of a point, by the bounding boxes of their towns."""

    partly_within: frozenset[int]  # Includes `wholly_within`.
    wholly_within: frozenset[int]


@cache
def _connect() -> "Connection":
    """Return the process's read-only connection, opening it on the first call. Any thread may use it."""
    import sqlite3  # Deferred, because most runs look up no place.

    return sqlite3.connect(f"{DATABASE_PATH.as_uri()}?immutable=1", uri=True, check_same_thread=False)


def build_place_key(name: str) -> str:
    """Return `name` as lower-case words without accents or punctuation: "Saint-Étienne" gives "st etienne"."""
    words = _WORD.findall(strip_accents(name.lower().translate(_KEY_CHARACTERS)))
    return " ".join(_ABBREVIATIONS.get(word, word) for word in words)


@lru_cache(maxsize=1024)
def _parse_divisions(stored: int | str) -> frozenset[int]:
    """Return the division ids in `stored`, which is one id, or inclusive ranges such as "1-3,7-7"."""
    if isinstance(stored, int):
        return frozenset([stored])
    bounds = (item.split("-") for item in stored.split(","))
    return frozenset(number for first, last in bounds for number in range(int(first), int(last) + 1))


@lru_cache(maxsize=8192)
def find_places(key: str) -> tuple[Place, ...]:
    """Return the places with a name or alias whose `build_place_key` is `key`, most populous first."""
    columns = "name, kind, country, population, divisions, latitude, longitude, is_prominent"
    rows = _connect().execute(f"SELECT {columns} FROM place WHERE key = ? ORDER BY ordinal", (key,))
    return tuple(
        Place(
            name or key.title(),
            PlaceKind(kind),
            country,
            population,
            _parse_divisions(divisions),
            Coordinates(latitude / COORDINATE_SCALE, longitude / COORDINATE_SCALE) if kind == PlaceKind.TOWN else None,
            bool(is_prominent),
        )
        for name, kind, country, population, divisions, latitude, longitude, is_prominent in rows
    )


@cache
def load_prominent_keys(*kinds: PlaceKind, country: str = "%") -> frozenset[str]:
    """Return the `build_place_key` of each name of a place of `kinds` that is well known enough to need no context.

    `country` is an ISO 3166 code such as "GB". The default matches every country.
    """
    placeholders = ", ".join("?" * len(kinds))
    query = f"SELECT key FROM place WHERE is_prominent AND kind IN ({placeholders}) AND country LIKE ?"
    return frozenset(key for (key,) in _connect().execute(query, (*kinds, country)))


def find_country(code: str) -> Country | None:
    """Return the country with the upper-case ISO 3166 `code`, such as "GB", or None if the gazetteer has none."""
    row = _connect().execute("SELECT name, currency, divisions FROM country WHERE code = ?", (code,)).fetchone()
    return Country(row[0], row[1], _parse_divisions(row[2])) if row else None


def find_country_of_timezone(zone_name: str) -> str | None:
    """Return the ISO code of the country of the IANA zone `zone_name`, or None for one such as "UTC" or "EST".

    An alias with an area, such as "Asia/Calcutta" or "US/Eastern", has the country of the zone that it links to.
    """
    directory = resources.files("tzdata.zoneinfo")
    zone_table = directory.joinpath("zone.tab").read_text(encoding="utf-8")
    if row := re.search(rf"^(\w\w)\t\S+\t{re.escape(zone_name)}(?!\S)", zone_table, re.M):
        return row[1]
    if "/" not in zone_name:  # Such an alias may link to another country, as "EST" does to Panama.
        return None
    zone_source = directory.joinpath("tzdata.zi").read_text(encoding="utf-8")
    link = re.search(rf"^L (\S+) {re.escape(zone_name)}$", zone_source, re.M)
    return find_country_of_timezone(link[1]) if link else None


def find_timezone(place: Place) -> str | None:
    """Return the IANA time zone name of the largest town in the county, state or country of `place`, or None.

    For an area of several divisions, the one with the lowest id is used.
    """
    row = _connect().execute("SELECT timezone FROM division WHERE id = ?", (min(place.divisions),)).fetchone()
    return str(row[0]) if row[0] else None


def format_full_name(place: Place) -> str:
    """Return `place` with its country and, for a town, its county or state: "Hythe, Kent, United Kingdom".

    A county with the town's own name is omitted, unless the country has another town of that name.
    """
    (division_name,) = _connect().execute("SELECT name FROM division WHERE id = ?", (min(place.divisions),)).fetchone()
    namesakes = [item for item in find_places(build_place_key(place.name)) if item.country == place.country]
    is_unique = sum(item.kind == PlaceKind.TOWN for item in namesakes) == 1
    if place.kind != PlaceKind.TOWN or (division_name == place.name and is_unique):
        division_name = ""
    country = find_country(place.country) if place.kind != PlaceKind.COUNTRY else None
    return ", ".join(filter(None, (place.name, division_name, country and country.name)))


def find_nearby_divisions(centre: Coordinates, distance_km: float) -> NearbyDivisions:
    """Return the ids of the divisions that are partly, and of those wholly, within `distance_km` of `centre`.

    A division is a county, a state or a whole country, and its extent is the bounding box of its towns. The first set
    includes the second.
    """
    margin = distance_km / _KM_PER_DEGREE
    latitude_range = ((centre.latitude + margin) * COORDINATE_SCALE, (centre.latitude - margin) * COORDINATE_SCALE)
    query = "SELECT id, south, north, west, east FROM division WHERE south <= ? AND north >= ?"
    partly_within, wholly_within = set(), set()
    for division_id, *bounds in _connect().execute(query, latitude_range):
        south, north, west, east = (bound / COORDINATE_SCALE for bound in bounds)
        nearest_point = Coordinates(min(max(centre.latitude, south), north), min(max(centre.longitude, west), east))
        if centre.compute_distance_km(nearest_point) <= distance_km:
            partly_within.add(division_id)
            corners = (Coordinates(latitude, longitude) for latitude in (south, north) for longitude in (west, east))
            if max(map(centre.compute_distance_km, corners)) <= distance_km:
                wholly_within.add(division_id)
    return NearbyDivisions(frozenset(partly_within), frozenset(wholly_within))
