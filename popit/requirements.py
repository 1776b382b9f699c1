"""The user's requirements of a job, and parsing them from the `[requirements]` table as people type it."""

import difflib
import re
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

import msgspec
from msgspec import field

from popit.job_terms import (
    DOLLAR_CURRENCIES,
    GBP_SCALE_CURRENCIES,
    MIN_ANNUAL_AMOUNT,
    Clearance,
    Engagement,
    Ir35,
    Period,
    Seniority,
    Workplace,
)
from popit.text import gazetteer, geocoding
from popit.text.gazetteer import Place, PlaceKind

KM_PER_MILE = 1.609344
CURRENCY_BY_SYMBOL = {"£": "GBP", "€": "EUR", "₹": "INR"}  # Only symbols that belong to one currency.

_DEFAULT_DISTANCE_KM = 30 * KM_PER_MILE
_COUNTRIES_WITH_MILES = ("GB", "US")
_RIVAL_POPULATION_RATIO = 20  # A namesake that is smaller by more than this factor makes no location ambiguous.
_MAX_CANDIDATE_COUNT = 6
_MIN_SPELLING_SIMILARITY = 0.75
_NO_CLEARANCE = "none"
_ANY_VALUE = "any"

# "550", "90,000", "85.000", "85 000", "27.50"
_NUMBER = r"(?P<whole>\d{1,3}(?:[,.' ]\d{3})+|\d+)(?:[.,](?P<fraction>\d\d?))?"
_DISTANCE = re.compile(rf"(?:within )?{_NUMBER} ?(?:(?P<miles>mi|mls?|miles?)|kms?|kilomet(?:re|er)s?)\.?")
_PERIOD_WORDS = {
    Period.HOUR: "hour hourly hr h ph phr",
    Period.DAY: "day daily d pd dayrate",
    Period.WEEK: "week weekly wk w pw",
    Period.MONTH: "month monthly mo mth pm pcm",
    Period.YEAR: "year yearly yr y pa annum annual annually",
}
_PERIOD_WORD = "|".join(word for words in _PERIOD_WORDS.values() for word in words.split())
_CURRENCY = rf"[£€₹]|[a-z]{{0,3}}\$|(?!(?:per|{_PERIOD_WORD})(?![a-z]))[a-z]{{3}}(?![a-z])"
_PAY_FLOOR = re.compile(
    rf"(?P<prefix>{_CURRENCY})? ?{_NUMBER}(?P<thousands> ?k(?![a-oq-z]))?\+? ?(?P<suffix>{_CURRENCY})?(?P<period>.*)"
)
_PERIOD_PREPOSITION = re.compile(r"^(?:/|per\b|an?\b)|[\s./+]")
# Other spellings of a choice, without spaces, hyphens or slashes.
_CHOICE_SYNONYMS = {
    "office": "onsite", "inoffice": "onsite", "inperson": "onsite", "wfh": "remote", "home": "remote",
    "perm": "permanent", "contractor": "contract", "temporary": "contract", "freelance": "contract",
    "midlevel": "mid", "intermediate": "mid", "no": _NO_CLEARANCE,
}  # fmt: skip


class RequirementSettings(msgspec.Struct):
    """The `[requirements]` table, as it is written. An empty value is not set."""

    roles: list[str] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)
    max_distance: str = ""
    workplaces: list[str] = field(default_factory=list)
    min_pay: list[str] = field(default_factory=list)
    engagements: list[str] = field(default_factory=list)
    ir35: str = ""
    clearance: str = ""
    min_seniority: str = ""
    needs_sponsorship: bool = False


class Requirements(NamedTuple):
    """The parsed requirements. An empty or None value is not set."""

    locations: tuple[Place, ...]
    max_distance_km: float
    uses_miles: bool
    workplaces: tuple[Workplace, ...]
    pay_floors: Mapping[Period, float]  # In `currency`, in the order in which they are written.
    currency: str
    engagements: tuple[Engagement, ...]
    ir35: Ir35 | None
    clearances: tuple[Clearance, ...] | None  # The one that the user holds, or () if the user holds none.
    min_seniority: Seniority | None
    needs_sponsorship: bool


class RequirementError(ValueError):
    """A value of `[requirements]` is invalid. The message names the key, the value and what would be valid."""

    def __init__(self, key: str, value: str, problem: str) -> None:
        """Build the message from the setting's `key`, its invalid `value`, and a `problem` such as "is a range"."""
        super().__init__(f"`requirements.{key}` {value!r} {problem}")


def _format_candidates(places: list[Place]) -> str:
    """Return the distinct full names of the first `_MAX_CANDIDATE_COUNT` of `places`, quoted and joined by "or"."""
    return " or ".join(
        dict.fromkeys(f'"{gazetteer.format_full_name(place)}"' for place in places[:_MAX_CANDIDATE_COUNT])
    )


def _suggest_places(text: str) -> list[Place]:
    """Return the places named by `text` up to its first comma, or else up to 3 prominent ones of similar spelling."""
    key = gazetteer.build_place_key(text.partition(",")[0])
    if places := gazetteer.find_places(key):
        return list(places)
    known_keys = gazetteer.load_prominent_keys(*PlaceKind)
    similar_keys = difflib.get_close_matches(key, known_keys, cutoff=_MIN_SPELLING_SIMILARITY)
    return [gazetteer.find_places(similar_key)[0] for similar_key in similar_keys]


def _is_rival(other: Place, place: Place) -> bool:
    """Return True if the namesake `other` makes a name of `place` ambiguous.

    It does not if it is the county with the name and country of `place`, has under a twentieth of its population, has
    the same full name, or is an area or town of which `place` is a part.
    """
    is_own_county = other.kind == PlaceKind.COUNTY and (other.name, other.country) == (place.name, place.country)
    is_minor = other.population * _RIVAL_POPULATION_RATIO < place.population
    has_same_name = gazetteer.format_full_name(other) == gazetteer.format_full_name(place)
    return not (is_own_county or is_minor or has_same_name or geocoding.is_part_of(place, other))


def _is_qualifier(mention: geocoding.Mention, place: Place) -> bool:
    """Return True if `mention` may be the larger place of which `place` is a part, as in "Stratford, London"."""
    return any(
        other.population >= place.population and geocoding.is_part_of(place, other) for other in mention.candidates
    )


def resolve_location(text: str, home_country: str | None) -> Place:
    """Return the one place that `text` names, preferring namesakes in `home_country`, which is an ISO code.

    Raise RequirementError if `text` is "remote", is unknown or ambiguous, or names several places.
    """
    if text.strip().lower() == Workplace.REMOTE:
        raise RequirementError("locations", text, "is not a place; a remote job meets any location. See `workplaces`")
    result = geocoding.geocode_location(text, home_country)
    if not (result.is_complete and result.mentions):
        candidates = _format_candidates(_suggest_places(text))
        advice = f"did you mean {candidates}?" if candidates else "give the nearest town, with its country"
        raise RequirementError("locations", text, f"is not in the gazetteer; {advice}")
    place = result.mentions[0].candidates[0]
    if any(not _is_qualifier(mention, place) for mention in result.mentions[1:]):
        raise RequirementError("locations", text, "names several places; give each its own item of the list")
    if rivals := [other for other in result.mentions[0].candidates[1:] if _is_rival(other, place)]:
        raise RequirementError("locations", text, f"is ambiguous; write {_format_candidates([place, *rivals])}")
    return place


def resolve_locations(texts: list[str], timezone: str) -> tuple[Place, ...]:
    """Return the place that each of `texts` names. Raise RequirementError if one is unknown or ambiguous.

    Among namesakes, the first text prefers the country of `timezone`, and the others prefer the first place's country.
    """
    if not texts:
        return ()
    first_place = resolve_location(texts[0], gazetteer.find_country_of_timezone(timezone))
    return first_place, *(resolve_location(text, first_place.country) for text in texts[1:])


def _parse_number(match: re.Match[str]) -> float:
    """Return the number in the `whole` and `fraction` groups of `match`, ignoring thousands separators and any "k"."""
    return float(f"{re.sub(r'\D', '', match['whole'])}.{match['fraction'] or 0}")


def _parse_distance(text: str) -> tuple[float, bool]:
    """Return the distance `text`, such as "40 miles" or "60 km", in kilometres, and True if it is written in miles.

    Raise RequirementError if it is malformed or has no unit.
    """
    match = _DISTANCE.fullmatch(" ".join(text.lower().split()))
    if not match:
        raise RequirementError("max_distance", text, 'is not a distance with a unit, such as "40 miles" or "60 km"')
    return _parse_number(match) * (KM_PER_MILE if match["miles"] else 1), bool(match["miles"])


def _is_sign_of(sign: str, currency: str) -> bool:
    """Return True if the lower-case `sign` is the code or a symbol of `currency`: "aud", "$" or "a$" for AUD."""
    if sign.endswith("$"):
        return currency in DOLLAR_CURRENCIES and currency.lower().startswith(sign.removesuffix("$"))
    return CURRENCY_BY_SYMBOL.get(sign, sign.upper()) == currency


def _parse_pay_floor(text: str, currency: str) -> tuple[Period, float]:
    """Return the period and the amount of the floor `text`. An amount that can only be a salary needs no period.

    Raise RequirementError if `text` is malformed, is a range, or names a currency other than `currency`.
    """
    match = _PAY_FLOOR.fullmatch(" ".join(text.lower().split()))
    if not match or not (amount := _parse_number(match) * (1000 if match["thousands"] else 1)):
        raise RequirementError("min_pay", text, 'is not an amount with a period, such as "550/day" or "90k/year"')
    if re.match(r"(?:[-–]|to)\W*\d", match["period"].strip()):
        raise RequirementError("min_pay", text, "is a range; give only the lowest amount")
    period_word = _PERIOD_PREPOSITION.sub("", match["period"].strip())
    period = next((period for period, words in _PERIOD_WORDS.items() if period_word in words.split()), None)
    if not period_word and amount >= MIN_ANNUAL_AMOUNT and currency in GBP_SCALE_CURRENCIES:
        period = Period.YEAR
    if not period:
        candidates = " or ".join(f'"{amount:.10g}/{name}"' for name in Period)
        raise RequirementError("min_pay", text, f"has no period that is known; write {candidates}")
    if not all(_is_sign_of(sign, currency) for sign in match.group("prefix", "suffix") if sign):
        raise RequirementError("min_pay", text, f"is not in `currency`, which is {currency}; change one of them")
    return period, amount


def _parse_pay_floors(texts: list[str], currency: str) -> dict[Period, float]:
    """Return the amounts of the floors `texts`, by period. Raise RequirementError if two for one period differ."""
    floors: dict[Period, float] = {}
    for text in texts:
        period, amount = _parse_pay_floor(text, currency)
        if floors.setdefault(period, amount) != amount:
            raise RequirementError("min_pay", text, f"is a second floor for one {period}; keep one of them")
    return floors


def _parse_choices[T](key: str, texts: list[str], choices: Mapping[str, T]) -> tuple[T, ...]:
    """Return the distinct values in `choices` that `texts` name, in any letter case or by a synonym such as "wfh".

    A text may name several, separated by commas, "or" or "and". No name, or "any" among the names, gives (). Raise
    RequirementError for the setting `requirements.<key>` if a name is unknown.
    """

    def normalize_name(name: str) -> str:
        word = re.sub(r"(?<=side) ?ir ?35|[\W_]", "", name.lower())
        return _CHOICE_SYNONYMS.get(word, word)

    choice_by_name = {normalize_name(name): choice for name, choice in choices.items()}
    names = [name for text in texts for name in re.split(r",| or | and ", text, flags=re.I) if name.strip()]
    if _ANY_VALUE in map(normalize_name, names):
        return ()
    if unknown_names := [name for name in names if normalize_name(name) not in choice_by_name]:
        raise RequirementError(key, unknown_names[0].strip(), f"is not one of {', '.join(choices)}")
    return tuple(dict.fromkeys(choice_by_name[normalize_name(name)] for name in names))


def _parse_choice[T](key: str, text: str, choices: Mapping[str, T]) -> T | None:
    """Return the value in `choices` that `text` names, in any letter case, or None for "any" or no text.

    Raise RequirementError for the setting `requirements.<key>` if `text` names an unknown choice, or several.
    """
    first_choice, *other_choices = _parse_choices(key, [text], choices) or [None]
    if other_choices:
        raise RequirementError(key, text, f"must be only one of {', '.join(choices)}")
    return first_choice


def _map_by_name[E: Enum](enum_type: type[E]) -> dict[str, E]:
    """Return the members of `enum_type` by `str(member)`, which may differ from `member.name`."""
    return {str(member): member for member in enum_type}


def parse_requirements(table: RequirementSettings, timezone: str, currency: str) -> Requirements:
    """Return the requirements that `table` states, with pay in `currency`. Raise RequirementError if one is invalid.

    The maximum distance defaults to 30 miles. `timezone` only gives the country that is preferred for the first
    location.
    """
    locations = resolve_locations(table.locations, timezone)
    max_distance_km, uses_miles = _DEFAULT_DISTANCE_KM, not locations or locations[0].country in _COUNTRIES_WITH_MILES
    if table.max_distance:
        max_distance_km, uses_miles = _parse_distance(table.max_distance)
    clearance_choices = {
        _NO_CLEARANCE: (),
        **{str(level): (level,) for level in Clearance if level != Clearance.UNNAMED},
    }
    return Requirements(
        locations=locations,
        max_distance_km=max_distance_km,
        uses_miles=uses_miles,
        workplaces=_parse_choices("workplaces", table.workplaces, _map_by_name(Workplace)),
        pay_floors=_parse_pay_floors(table.min_pay, currency),
        currency=currency,
        engagements=_parse_choices("engagements", table.engagements, _map_by_name(Engagement)),
        ir35=_parse_choice("ir35", table.ir35, _map_by_name(Ir35)),
        clearances=_parse_choice("clearance", table.clearance, clearance_choices),
        min_seniority=_parse_choice("min_seniority", table.min_seniority, _map_by_name(Seniority)),
        needs_sponsorship=table.needs_sponsorship,
    )
