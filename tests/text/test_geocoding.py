"""Resolving the locations that adverts give to places in the gazetteer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popit.text import gazetteer, geocoding


def list_place_names(location, home_country):
    mentions = geocoding.geocode_location(location, home_country).mentions
    return [gazetteer.format_full_name(mention.candidates[0]) for mention in mentions]


@pytest.mark.parametrize(
    ("location", "home_country", "expected_name"),
    [
        ("Leeds, West Yorkshire, England", "US", "Leeds, United Kingdom"),
        ("LEEDS (Hybrid)", "GB", "Leeds, United Kingdom"),
        ("Hull", "GB", "Kingston upon Hull, United Kingdom"),
        ("München", "GB", "Munich, Bavaria, Germany"),
        ("Muenchen, Bayern", "DE", "Munich, Bavaria, Germany"),
        ("New York", "GB", "New York City, New York, United States"),
        ("Lancaster", "GB", "Lancaster, Lancashire, United Kingdom"),
        ("Lancaster", "US", "Lancaster, California, United States"),
        ("Lancaster, PA 17601", "GB", "Lancaster, Pennsylvania, United States"),
        ("London, Ontario", "GB", "London, Ontario, Canada"),
        ("London KY", "US", "London, Kentucky, United States"),
        ("Toronto, ON, CA", "US", "Toronto, Ontario, Canada"),
        ("portland, or", "US", "Portland, Oregon, United States"),
        ("Newcastle NSW", "GB", "Newcastle, New South Wales, Australia"),
        ("Saint Albans", "GB", "St Albans, Hertfordshire, United Kingdom"),
        ("South West London", "GB", "London, Greater London, United Kingdom"),
        ("EC2A 4NE", "GB", "London, Greater London, United Kingdom"),
        ("Thames Valley", "GB", "Thames Valley, United Kingdom"),
        ("Little Nowhere, Kent", "GB", "Kent, United Kingdom"),
        ("Remote in US", "GB", "United States"),
    ],
)
def test_location_resolves_to_one_place(location, home_country, expected_name):
    assert list_place_names(location, home_country) == [expected_name]


def test_alternative_towns_are_all_resolved():
    expected_names = ["London, Greater London, United Kingdom", "Manchester, United Kingdom"]
    assert list_place_names("London or Manchester", "GB") == expected_names


@pytest.mark.parametrize(
    "location", ["", "Remote", "Head Office", "N/A", "Oxford Street", "Denmark Hill", "Folsom Yard"]
)
def test_location_that_names_no_place_is_unresolved(location):
    assert list_place_names(location, "GB") == []


@pytest.mark.parametrize(
    ("location", "expected_code"), [("Ottawa", "CA"), ("Perth, WA", "AU"), ("Richmond", None), ("Remote", None)]
)
def test_country_is_found_only_if_namesakes_agree(location, expected_code):
    assert geocoding.find_country_code(location) == expected_code


def test_distance_between_london_and_leeds_is_272_km():
    london, leeds = (geocoding.geocode_location(name).mentions[0].candidates[0] for name in ("London", "Leeds"))
    assert london.coordinates.compute_distance_km(leeds.coordinates) == pytest.approx(272, abs=2)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("London|CA|Kent|or|,|(|Greater|UK|LS1|Road|Newport|IN|3|é|'|Europe".split("|"))))
def test_every_mention_has_a_candidate(words):
    mentions = geocoding.geocode_location(" ".join(words), "GB").mentions
    assert all(mention.candidates for mention in mentions)
