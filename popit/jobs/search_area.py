"""Whether a job's location is in the area where the user can work."""

import re
from functools import cached_property

from popit.jobs.verdicts import Status, Verdict
from popit.requirements import KM_PER_MILE, Requirements
from popit.store.models import Advert
from popit.text import gazetteer, geocoding
from popit.text.gazetteer import NearbyDivisions, Place, PlaceKind
from popit.text.geocoding import Mention

_APPROXIMATION_KM = 30  # A job in "Greater Boston", or at a postcode, may be this much nearer than its town.
_OFFICE_LIST = re.compile(r"(?:be|work) (?:based )?(?:in|at|from|out of) ([^.\n]{0,80}\bor\b[^.\n]{0,40})")
# The value in "Location: Leeds (1 day on-site) Rate: £650". A snippet is one line, so a label or ")" ends it.
_LABELLED_LOCATION = re.compile(r"\blocation ?: *([^\n:]{1,80}?)(?= \w+ ?:|\. |\n|$|(?<=\)))", re.I)


def _find_labelled_location(description: str) -> str:
    """Return the value of the first "Location:" label in `description`, or "" if there is none."""
    match = _LABELLED_LOCATION.search(description)
    return match[1] if match else ""


class SearchArea:
    """The user's `locations`: each area among them, and everywhere within `max_distance` of each town."""

    def __init__(self, requirements: Requirements) -> None:
        """Build the area from `requirements.locations`, which must not be empty. The first gives the home country."""
        self._requirements = requirements
        self._home_country = requirements.locations[0].country
        self._areas = [place for place in requirements.locations if not place.coordinates]
        self._towns = {place.name: place.coordinates for place in requirements.locations if place.coordinates}

    @cached_property
    def _divisions(self) -> NearbyDivisions:
        """The ids of the divisions (smallest administrative areas) partly, and wholly, within the search area."""
        distance_km = self._requirements.max_distance_km
        parts = [gazetteer.find_nearby_divisions(centre, distance_km) for centre in self._towns.values()]
        parts += [NearbyDivisions(area.divisions, area.divisions) for area in self._areas]
        return NearbyDivisions(*(frozenset().union(*sets) for sets in zip(*parts, strict=True)))

    @cached_property
    def _country_divisions(self) -> frozenset[int]:
        """The ids of all divisions (smallest administrative areas) in the countries of the user's locations."""
        places = self._requirements.locations
        return frozenset().union(*((gazetteer.find_country(place.country) or place).divisions for place in places))

    def _format_distance(self, distance_km: float) -> str:
        """Return `distance_km` in whole miles or kilometres, as the user's requirements use, such as "12 miles"."""
        if self._requirements.uses_miles:
            return f"{distance_km / KM_PER_MILE:,.0f} miles"
        return f"{distance_km:,.0f} km"

    def _check_place(self, place: Place, margin_km: float) -> Verdict:
        """Return MET if all of `place` is in the search area, UNMET if none of it is, and UNKNOWN if only part is.

        A town that exceeds the maximum distance by no more than `margin_km` is UNKNOWN too.
        """
        if area := next((area for area in self._areas if area.contains(place)), None):
            return Verdict(Status.MET, f"In {area.name}")
        if place.coordinates and self._towns:
            distance_km, town = min(
                (place.coordinates.compute_distance_km(at), name) for name, at in self._towns.items()
            )
            excess_km = distance_km - self._requirements.max_distance_km
            fact = f"{place.name}, {self._format_distance(distance_km)} from {town}" if distance_km else f"In {town}"
            if excess_km <= 0:
                return Verdict(Status.MET, fact)
            return Verdict(Status.UNKNOWN, f"Near {fact}") if excess_km <= margin_km else Verdict(Status.UNMET, fact)
        if place.divisions <= self._divisions.wholly_within:
            return Verdict(Status.MET, f"All of {place.name} is in your area")
        if place.divisions.isdisjoint(self._divisions.partly_within):
            return Verdict(Status.UNMET, f"{place.name} is outside your area")
        return Verdict(Status.UNKNOWN, f"Only part of {place.name} is in your area")

    def _check_mention(self, mention: Mention) -> Verdict:
        """Return the verdict on the likeliest of the places that `mention`, one name in a location, may mean.

        UNMET becomes UNKNOWN if another place of that name is not UNMET, or may be missing from the gazetteer. An
        approximate mention, such as "Greater Boston", is also UNKNOWN if it is at most `_APPROXIMATION_KM` too far.
        """
        margin_km = _APPROXIMATION_KM if mention.is_vicinity or mention.has_unknown_words else 0
        verdict, *others = (self._check_place(place, margin_km) for place in mention.candidates)
        if verdict.status == Status.UNMET and any(other.status != Status.UNMET for other in others):
            return Verdict(Status.UNKNOWN, f"Several places are called {mention.candidates[0].name}")
        if verdict.status == Status.UNMET and mention.may_be_unlisted:
            return Verdict(Status.UNKNOWN, f"Several places may be called {mention.candidates[0].name}")
        return verdict

    def check_location(self, advert: Advert) -> Verdict:
        """Return the best verdict on the places in the location of `advert`. It is UNKNOWN if none can be resolved.

        If `advert` has no location, the "Location:" label in its description is used. UNMET becomes UNKNOWN if that
        label's value has unknown words, if the location leaves places unnamed ("Leeds + 2 more"), or if the description
        offers one of the user's towns as an alternative office.
        """
        location = advert.location or _find_labelled_location(advert.description or "")
        result = geocoding.geocode_location(location, self._home_country)
        if not result.mentions:
            return Verdict(Status.UNKNOWN, "Location not recognised" if location else "Location not stated")
        verdict = max(map(self._check_mention, result.mentions), key=lambda item: item.status.order)
        if verdict.status != Status.UNMET:
            return verdict
        if not (advert.location or result.is_complete):
            return Verdict(Status.UNKNOWN, f"Probably {verdict.fact}")
        if result.has_unnamed_locations:
            return Verdict(Status.UNKNOWN, "Not all of its locations are named")
        if town := self._find_office_town(advert.description or ""):
            return Verdict(Status.UNKNOWN, f"It may also be based in {town}")
        return verdict

    def _find_office_town(self, description: str) -> str | None:
        """Return the first of the user's towns that `description` offers as in "be based in X or Y", or None."""
        office_lists = " ".join(_OFFICE_LIST.findall(description))
        return next((town for town in self._towns if re.search(rf"\b{re.escape(town)}\b", office_lists)), None)

    def check_remote_job(self, advert: Advert) -> Verdict:
        """Return UNMET if the remote job `advert` is limited to countries with none of the user's places, or else MET.

        The limit is any state, country or continent in its `residence_limit`, or else the location.
        """
        limits = geocoding.geocode_location(advert.residence_limit or "", self._home_country).mentions
        location = geocoding.geocode_location(advert.location or "", self._home_country)
        mentions = [mention for mention in limits if mention.candidates[0].kind >= PlaceKind.STATE]
        if not (mentions or location.has_unnamed_locations):
            mentions = list(location.mentions)
        places = [mention.candidates[0] for mention in mentions]
        if places and all(place.divisions.isdisjoint(self._country_divisions) for place in places):
            return Verdict(
                Status.UNMET, f"Remote, but in {(gazetteer.find_country(places[0].country) or places[0]).name}"
            )
        return Verdict(Status.MET, "Remote")
