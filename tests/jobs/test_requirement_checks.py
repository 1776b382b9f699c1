"""Parsing `[requirements]`, and the verdict on an advert for each of them, in process."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popit.jobs.requirement_checks import RequirementChecker
from popit.parsing.attributes.extraction import extract_attributes
from popit.requirements import RequirementError, RequirementSettings, parse_requirements
from popit.store.models import Advert


def parse_table(currency="GBP", timezone="Europe/London", **table):
    return parse_requirements(RequirementSettings(**table), timezone, currency)


def check_advert(table, **fields):
    """Return the status of each requirement in `table` for an advert with `fields`."""
    advert = extract_attributes(Advert(**{"job_title": "Engineer"} | fields))
    verdicts = RequirementChecker(parse_table(**table)).check_advert(advert)
    return {str(requirement): str(verdict.status) for requirement, verdict in verdicts.items()}


@pytest.mark.parametrize(
    ("text", "currency", "expected_floors"),
    [
        ("550/day", "GBP", {"day": 550}),
        ("£550 PER DAY", "GBP", {"day": 550}),
        ("550pd", "GBP", {"day": 550}),
        ("550 a day", "GBP", {"day": 550}),
        ("550 day", "GBP", {"day": 550}),
        ("40 phr", "GBP", {"hour": 40}),
        ("4000 mth", "GBP", {"month": 4000}),
        ("90k", "GBP", {"year": 90_000}),
        ("£90K+", "GBP", {"year": 90_000}),
        ("GBP 90,000 p.a.", "GBP", {"year": 90_000}),
        ("$27.50/hr", "USD", {"hour": 27.5}),
        ("A$120k", "AUD", {"year": 120_000}),
        ("85.000 €", "EUR", {"year": 85_000}),
        ("3 500 eur monthly", "EUR", {"month": 3500}),
    ],
)
def test_pay_floor_is_parsed_as_typed(text, currency, expected_floors):
    assert parse_table(currency, min_pay=[text]).pay_floors == expected_floors


@pytest.mark.parametrize(("text", "expected_km"), [("40mi", 64), ("40 Miles", 64), ("60KM", 60), ("7.5 kilometres", 8)])
def test_distance_is_parsed_as_typed(text, expected_km):
    assert round(parse_table(max_distance=text).max_distance_km) == expected_km


@pytest.mark.parametrize(
    ("table", "expected_pattern"),
    [
        ({"locations": ["Leedz"]}, "`requirements.locations` 'Leedz' is not in the gazetteer; did you mean \"Leeds,"),
        ({"locations": ["Leeds, Germany"]}, 'not in the gazetteer; did you mean "Leeds, United Kingdom'),
        ({"locations": ["Xyzzy, UK"]}, "not in the gazetteer"),
        ({"locations": ["Newport"]}, "'Newport' is ambiguous; write .*Newport, Isle of Wight, United Kingdom"),
        ({"locations": ["Springfield, USA"]}, "is ambiguous; write .*Springfield, Illinois"),
        ({"min_pay": ["550"]}, "`requirements.min_pay` '550' has no period .*\"550/day\""),
        ({"locations": ["Remote"]}, "is not a place.*`workplaces`"),
        ({"locations": ["London, Leeds"]}, "names several places"),
        ({"locations": ["Portland, OR, Vancouver, WA"]}, "names several places"),
        ({"min_pay": ["£500-600 a day"]}, "is a range"),
        ({"min_pay": ["lots"]}, "'lots' is not an amount"),
        ({"min_pay": ["$90k"]}, "is not in `currency`, which is GBP"),
        ({"min_pay": ["500/day", "550/day"]}, "second floor"),
        ({"max_distance": "40"}, '`requirements.max_distance` \'40\' .*"40 miles" or "60 km"'),
        ({"workplaces": ["moon"]}, "'moon' is not one of remote, hybrid, on-site"),
        ({"min_seniority": "boss"}, "junior, mid, senior, lead, executive"),
    ],
)
def test_invalid_value_names_key_value_and_candidates(table, expected_pattern):
    with pytest.raises(RequirementError, match=expected_pattern):
        parse_table(**table)


@pytest.mark.parametrize("name", ["Newport", "Springfield, USA", "Richmond", "Washington, USA", "Ashford"])
def test_each_candidate_in_an_error_is_itself_valid(name):
    try:
        candidates = [name] * len(parse_table(locations=[name]).locations)
    except RequirementError as error:
        candidates = str(error).split('"')[1::2]
    assert [len(parse_table(locations=[candidate]).locations) for candidate in candidates] == [1] * len(candidates)


@pytest.mark.parametrize(
    ("location", "description", "expected_status"),
    [
        (None, "NHS Experience Required Location: Leeds (1 day per month on-site) Rate: 650 per day", "met"),
        (None, "Location: Wakefield Start Date: ASAP", "met"),
        (None, "Rate: £500\nLocation: Glasgow\nOur head office is in Leeds.", "unmet"),
        (None, "Location: Glasgow to begin with, then client sites Rate: £500", "unknown"),
        (None, "Relocation: Glasgow", "unknown"),
        ("Beeston", "", "unknown"),
        ("Clifton, England", "", "unknown"),
        ("Newton", "", "unknown"),
        ("Beeston LS11", "", "met"),
        ("Beeston, Cheshire", "", "unmet"),
        ("Newton, MA", "", "unmet"),
        ("Wakefield", "", "met"),
        ("Glasgow or Bradford", "", "met"),
        ("Glasgow", "", "unmet"),
        ("Glasgow (Hybrid)", "", "unmet"),
        ("Kent", "", "unmet"),
        ("EC2A", "", "unmet"),
        ("Lancashire", "", "unknown"),
        ("United Kingdom", "", "unknown"),
        ("Glasgow + 2 more", "", "unknown"),
        ("Little Nowhere", "", "unknown"),
        (None, "", "unknown"),
        ("Glasgow", "This role is fully remote.", "met"),
        ("Paris", "Work from anywhere in Europe.", "met"),
        ("Paris", "Work from anywhere in the world for 4 weeks a year.", "unmet"),
        ("London", "Can be based in our London, Leeds or Bristol offices.", "unknown"),
        ("London", "Our clients are in Leeds.", "unmet"),
        ("Remote (EMEA)", "", "met"),
        ("Remote in US", "", "unmet"),
        ("Remote", "You must be based in Germany.", "unmet"),
        ("Austin, TX (Remote)", "Candidates must live in the UK.", "met"),
    ],
)
def test_location_verdict_for_leeds(location, description, expected_status):
    statuses = check_advert({"locations": ["leeds, uk"]}, location=location, description=description)
    assert statuses == {"location": expected_status}


@pytest.mark.parametrize(
    ("location", "expected_status"), [("Dover", "met"), ("Leeds", "unmet"), ("England", "unknown")]
)
def test_location_verdict_for_a_county(location, expected_status):
    assert check_advert({"locations": ["Kent"]}, location=location) == {"location": expected_status}


@pytest.mark.parametrize(
    ("salary", "expected_status"),
    [
        ("£400 - £550 per day", "met"),
        ("£400 per day", "unmet"),
        ("£70 per hour", "met"),
        ("£60 per hour", "unmet"),
        ("£95,000", "met"),
        ("£92,000 - £95,000 a year pro rata", "unknown"),
        ("£95k (FTE)", "unknown"),
        ("£40,000 pro-rata", "unmet"),
        ("£95,000, 25 days' holiday pro rata", "met"),
        ("£28,000 - £32,000", "unmet"),
        ("£5/hr night differential", "unknown"),
        ("From £500 per day", "unknown"),
        ("From £600 per day", "met"),
        ("£400", "unknown"),
        ("400 per day", "unknown"),
        ("€400 per day", "unknown"),
        ("Competitive", "unknown"),
    ],
)
def test_pay_verdict_goes_by_the_floor_for_the_nearest_period(salary, expected_status):
    assert check_advert({"min_pay": ["550/day", "90k"]}, salary=salary) == {"pay": expected_status}


@pytest.mark.parametrize(("title", "expected_status"), [("Clerk (FTC)", "met"), ("Part-time Clerk (FTC)", "unknown")])
def test_pro_rata_pay_of_a_fixed_term_contract_is_doubted_only_if_part_time(title, expected_status):
    assert check_advert({"min_pay": ["40k"]}, job_title=title, salary="£48,000 pro rata") == {"pay": expected_status}


def test_pay_and_ir35_come_from_one_rate():
    table = {"min_pay": ["550/day"], "ir35": "Outside IR35"}
    statuses = check_advert(table, salary="£500 per day outside IR35 or £650 per day inside IR35")
    assert sorted(statuses.values()) == ["met", "unmet"]


@pytest.mark.parametrize(
    ("fields", "expected_status"),
    [
        ({"work_type": "Contract"}, "met"),
        ({"salary": "£500 per day"}, "met"),
        ({"job_title": "Engineer (12 month FTC)", "salary": "£60,000 a year"}, "met"),
        ({"salary": "£60,000 a year"}, "unmet"),
        ({"job_title": "Contract Manager", "work_type": "Permanent"}, "unmet"),
        ({"salary": "£60,000 a year", "description": "The contract may be renewed."}, "unknown"),
        ({"work_type": "Contract, Permanent"}, "unknown"),
        ({"salary": "£30 per hour"}, "unknown"),
    ],
)
def test_engagement_verdict_for_a_contractor(fields, expected_status):
    assert check_advert({"engagements": ["contract"]}, **fields) == {"engagement": expected_status}


@pytest.mark.parametrize(
    ("held_level", "description", "expected_status"),
    [
        ("none", "Active SC clearance is required.", "unmet"),
        ("none", "You must hold an active Secret clearance.", "unmet"),
        ("none", "You must hold current SC clearance; we cannot sponsor it.", "unmet"),
        ("none", "You must hold or be eligible for SC clearance.", "unknown"),
        ("none", "No security clearance is needed.", "met"),
        ("none", "We write Python.", "unknown"),
        ("sc", "BPSS is required.", "met"),
        ("sc", "DV clearance is required.", "unmet"),
        ("sc", "Security clearance is required.", "unknown"),
        ("top secret", "Secret clearance is required.", "met"),
    ],
)
def test_clearance_verdict(held_level, description, expected_status):
    assert check_advert({"clearance": held_level}, description=description) == {"clearance": expected_status}


@pytest.mark.parametrize(
    ("title", "expected_status"),
    [
        ("Sr. Engineer", "met"),
        ("Mid-Senior Engineer", "met"),
        ("Head of Platform", "met"),
        ("Junior/Mid Engineer", "unmet"),
        ("Engineer II", "unmet"),
        ("Engineer", "unknown"),
        ("Graduate Programme Manager", "unknown"),
        ("Associate Dentist", "unknown"),
        ("Mid-Market Account Manager", "unknown"),
        ("Lead Generation Specialist", "unknown"),
        ("Executive Assistant to the CEO", "unknown"),
    ],
)
def test_seniority_verdict_for_a_senior(title, expected_status):
    assert check_advert({"min_seniority": "Senior"}, job_title=title) == {"seniority": expected_status}


@pytest.mark.parametrize(
    ("description", "expected_status"),
    [
        ("Visa sponsorship is available.", "met"),
        ("Don't worry about a permit, because we sponsor visas.", "met"),
        ("We are unable to offer sponsorship for this role.", "unmet"),
        ("You must be authorized to work in the US without sponsorship.", "unmet"),
        ("US citizens only.", "unmet"),
        ("Must be a US citizen or hold a valid work visa.", "unknown"),
        ("No sponsorship needed for the training course.", "unknown"),
        ("You will report to the project sponsor.", "unknown"),
        ("We offer sponsorship for professional qualifications.", "unknown"),
    ],
)
def test_sponsorship_verdict(description, expected_status):
    assert check_advert({"needs_sponsorship": True}, description=description) == {"sponsorship": expected_status}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(150, 1500), st.integers(150, 1500))
def test_stated_day_rate_is_met_exactly_when_it_reaches_the_floor(day_rate, floor):
    statuses = check_advert({"min_pay": [f"{floor}/day"]}, salary=f"£{day_rate} per day")
    assert statuses == {"pay": "met" if day_rate >= floor else "unmet"}
