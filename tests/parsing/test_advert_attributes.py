"""Extraction of pay, IR35 status, clearance, workplace and skills from an advert's text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsing.parsers import extract_attributes


def extract_pay(**fields):
    """Return the pay of an advert with `fields` as (min, max, currency, period), or None."""
    pay = extract_attributes(**fields)["pay"]
    return pay and (pay["min"], pay["max"], pay["currency"], pay["period"])


@pytest.mark.parametrize(
    ("salary", "expected"),
    [
        ("£510 - 610 per day", (510, 610, "GBP", "day")),
        ("£510 - 610 per annum", (510, 610, "GBP", "day")),
        ("Up to £27.50ph", (None, 27.5, "GBP", "hour")),
        ("£0 - 70 per hour + inside IR35", (None, 70, "GBP", "hour")),
        ("£480 Up to £615pd Umbrella", (480, 615, "GBP", "day")),
        ("From £500 a day", (500, None, "GBP", "day")),
        ("£62-78k + 10% bonus", (62000, 78000, "GBP", "year")),
        ("£50k base OTE £90k", (50000, 50000, "GBP", "year")),
        ("£70,000 + £5,000 car allowance", (70000, 70000, "GBP", "year")),
        ("IR35: Outside - 720", (720, 720, "GBP", "day")),
        ("41.00 Hourly - 43.00 Hourly GBP", (41, 43, "GBP", "hour")),
        ("£550 per day, 2 days on site, 6 months", (550, 550, "GBP", "day")),
        ("between £400 and £450 p/d", (400, 450, "GBP", "day")),
        ("€45.000 - €55.000 pro Jahr", (45000, 55000, "EUR", "year")),
        ("45 000 € - 55 000 € par an", (45000, 55000, "EUR", "year")),
        ("$150K-$170K / year", (150000, 170000, "USD", "year")),
        ("CA$90/hr", (90, 90, "CAD", "hour")),
        ("CHF 900-1'000 per day", (900, 1000, "CHF", "day")),
        ("₹5,00,000 - ₹8,00,000 a year", (500000, 800000, "INR", "year")),
        ("£3,000 per month", (3000, 3000, "GBP", "month")),
        ("£900 per week", (900, 900, "GBP", "week")),
        ("Tot € 90 per uur", (None, 90, "EUR", "hour")),
        ("Desde 30.000 € al año", (30000, None, "EUR", "year")),
        ("INR 18-25 LPA", None),
        ("£120,000 OTE", None),
        ("OTE £120k", None),
        ("£80k OTE (£40k basic)", (40000, 40000, "GBP", "year")),
        ("£600 per day max", (None, 600, "GBP", "day")),
        ("Competitive + £6k car allowance", None),
        ("Outside IR35", None),
        ("Negotiable, 15% bonus, 25 days holiday", None),
        ("£1 - 2 per annum", None),
        ("GBP", None),
    ],
)
def test_salary_field_yields_expected_pay(salary, expected):
    assert extract_pay(salary=salary) == expected


@given(
    minimum=st.integers(150, 1500),
    spread=st.integers(0, 200),
    range_template=st.sampled_from(["£{} - £{}", "£{}-{}", "GBP{} to GBP{}", "£{}.00 – £{}.00"]),
    period=st.sampled_from(["", " per day", "pd", "/Day", " p/d", " a day"]),
    suffix=st.sampled_from(["", " + Outside IR35", " (DOE)"]),
)
def test_day_rate_range_in_any_format_yields_its_bounds(minimum, spread, range_template, period, suffix):
    maximum = minimum + spread
    salary = range_template.format(minimum, maximum) + period + suffix
    assert extract_pay(salary=salary) == (minimum, maximum, "GBP", "day")


@given(st.text(st.sampled_from("£$€ 0159,.-k/+%adyurtoOTEIR35\n"), max_size=40))
def test_arbitrary_text_yields_no_pay_or_positive_ordered_bounds(text):
    pay = extract_attributes(salary=text, job_title=text, description=text)["pay"]
    if pay is not None:
        lower_bound = pay["min"] or pay["max"]
        upper_bound = pay["max"] or pay["min"]
        assert 0 < lower_bound <= upper_bound


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"job_title": "Tester - £425 Inside IR35"}, (425, 425, "GBP", "day")),
        ({"description": "Duration: 6 months\nRate: £450/500 per day via umbrella"}, (450, 500, "GBP", "day")),
        ({"description": "Salary: up to £70,000 with benefits"}, (None, 70000, "GBP", "year")),
        ({"description": "Refer a friend for up to £1,000. We manage £5bn, and a budget of £250,000 a year."}, None),
        ({"description": "Perks include a £500 per year learning fund and £50 a month for the gym."}, None),
        ({"description": "London - £70,000 - £85,000 + benefits"}, (70000, 85000, "GBP", "year")),
        ({"description": "Expenses covered up to £100 per day. We save customers £30,000 a year."}, None),
        ({"description": "£100 a day incidental expenses. £90 a day standard subsistence."}, None),
        ({"description": "£500 per day inclusive of expenses"}, (500, 500, "GBP", "day")),
        ({"description": "£500 per day plus expenses"}, (500, 500, "GBP", "day")),
        ({"salary": "650 per day", "location": "Amsterdam"}, (650, 650, None, "day")),
        ({"salary": "70 per hour", "location": "Austin, TX"}, (70, 70, None, "hour")),
        ({"salary": "$25,000 por mes", "job_url": "https://mx.indeed.com/"}, (25000, 25000, "MXN", "month")),
    ],
)
def test_title_description_location_and_url_determine_pay(fields, expected):
    assert extract_pay(**fields) == expected


@pytest.mark.parametrize(
    ("description", "attribute", "expected"),
    [
        ("The role is insideIR35.", "ir35", "inside"),
        ("IR35 status: Outside", "ir35", "outside"),
        ("This is out of scope of IR35", "ir35", "outside"),
        ("It is not inside IR35", "ir35", "outside"),
        ("Up to £610pd in-scope", "ir35", "inside"),
        ("Inside or outside IR35, to be decided", "ir35", None),
        ("Manage risks such as IR35, and work outside London.", "ir35", None),
        ("Sorry, we cannot offer outside IR35.", "ir35", None),
        ("Outside IR35: No", "ir35", None),
        ("Inside IR35 - candidates seeking outside IR35 need not apply", "ir35", "inside"),
        ("The IR35 status has been assessed as outside", "ir35", "outside"),
        ("£500 OIR35", "ir35", "outside"),
        ("Experience in IR35 compliance", "ir35", None),
        ("The off-payroll working rules apply to this role", "ir35", "inside"),
        ("Off payroll rules do not apply", "ir35", "outside"),
        ("This falls within the scope of the off-payroll legislation", "ir35", "inside"),
        ("IR35 rules will apply", "ir35", "inside"),
        ("You will advise on the off-payroll working rules. Apply today.", "ir35", None),
        ("This was outside IR35 but is now inside.", "ir35", None),
        ("Inside IR35. We also have other outside IR35 roles.", "ir35", "inside"),
        ("Advise on whether contractors are inside IR35.", "ir35", None),
        ("Active SC clearance is needed", "clearance", "SC"),
        ("Clearance Required: DV", "clearance", "DV"),
        ("BPSS now, and eligible for SC", "clearance", "SC"),
        ("You must hold security clearance", "clearance", "Security"),
        ("No security clearance is needed. Communicate clearly. BSc or MSc.", "clearance", None),
        ("2 days per week on site", "workplace", "hybrid"),
        ("This is fully remote", "workplace", "remote"),
        ("Support our hybrid cloud and remote access", "workplace", None),
        ("No remote working", "workplace", "on-site"),
        ("Remote working is not available.", "workplace", None),
        ("The client does not allow remote or hybrid working.", "workplace", None),
        ("Remote: No", "workplace", None),
        ("Fully remote is not possible: expect 2 days on site.", "workplace", "hybrid"),
        ("This is not a remote role, but hybrid.", "workplace", "hybrid"),
        ("Why not join a remote-first team?", "workplace", "remote"),
    ],
)
def test_description_yields_expected_attribute(description, attribute, expected):
    assert extract_attributes(description=description)[attribute] == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("C#/.NET, C++17, Node.js and CI/CD", ["C#", ".NET", "C++", "Node.js", "CI/CD"]),
        ("JavaScript, not the other one", ["JavaScript"]),
        ("Python, Go and R", ["Python", "Go", "R"]),
        ("Go to our site to read the T&C's. You excel at R&D and react swiftly in the spring.", []),
        ("Power BI | Azure | SQL; also k8s and Postgres", ["Power BI", "Azure", "SQL", "Kubernetes", "PostgreSQL"]),
    ],
)
def test_description_yields_canonical_skill_names(description, expected):
    assert extract_attributes(description=description)["skills"] == expected


def test_phrase_that_is_not_a_skill_does_not_confirm_an_ambiguous_term():
    assert extract_attributes(description="We go live. Go ahead")["skills"] == []
