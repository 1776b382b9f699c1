"""Attribute extraction from text that is easy to misparse. An uncertain attribute must be null."""

import pytest

from tests.parsing.parsers import extract_attributes
from tests.support.home import get_text
from tests.support.mails import build_alert, build_job, generate_description


def build_pay(minimum, maximum, currency, period):
    return {"min": minimum, "max": maximum, "currency": currency, "period": period}


def build_fixed_pay(amount, period, currency="GBP"):
    return build_pay(amount, amount, currency, period)


def build_day_rates(amount, ir35, *other_rates):
    """Return the attributes for a day rate of `amount` at status `ir35`. Each of `other_rates` is such a pair."""
    return {
        "pay": build_fixed_pay(amount, "day"),
        "ir35": ir35,
        "other_rates": [
            {"pay": build_fixed_pay(other_amount, "day"), "ir35": other_ir35}
            for other_amount, other_ir35 in other_rates
        ],
    }


PAY_BY_SALARY = {
    "Negotiable - Start Jan 2027": None,
    "Competitive - 2027 start": None,
    "Competitive (2027)": None,
    "Negotiable, start 15 March": None,
    "Competitive, ref 45210": None,
    "Negotiable - ISO 27001": None,
    "Start January 2027 daily rate": None,
    "Start Jan 2027 - 550": build_fixed_pay(550, "day"),
    "Up to 550 DOE": build_pay(None, 550, "GBP", "day"),
    "£90 per week": build_fixed_pay(90, "week"),
    "£5,500 per annum": build_fixed_pay(5500, "year"),
    "£400 an hour": build_fixed_pay(400, "hour"),
    "£30 a day": build_fixed_pay(30, "day"),
    "£300 pcm": build_fixed_pay(300, "month"),
    "£45,000 per day": None,
    "£45,000 day shift": build_fixed_pay(45000, "year"),
    "£15 paid weekly": build_fixed_pay(15, "hour"),
    "Competitive + £50 per month gym": None,
    "£20,000 for 3 months": None,
    "£20,000 for a three month contract": None,
    "£15k fixed price": None,
    "£180 per shift": None,
    "£500 per day for 3 months": build_fixed_pay(500, "day"),
    "£600 for the right person": build_fixed_pay(600, "day"),
    "From £500 max": build_fixed_pay(500, "day"),
    "From £500 max £600": build_pay(500, 600, "GBP", "day"),
    "TBC 2026/27": None,
    "£500 per working day": build_fixed_pay(500, "day"),
    "£50k an excellent package": build_fixed_pay(50000, "year"),
    "£110": build_fixed_pay(110, None),
    "£3,000": build_fixed_pay(3000, None),
    "900 000 Ft/hó": None,
    "55 000 kr per month": None,
    "12.000 RON per month": build_fixed_pay(12000, "month", "RON"),
    "45 250 Kč per month": build_fixed_pay(45250, "month", "CZK"),
    "40,000 baht per month": None,
    "RM 5,000 a month": None,
    "MX$30,000 a month": build_fixed_pay(30000, "month", "MXN"),
    "RD$30,000 a month": None,
    "$50 CAD per hour": build_fixed_pay(50, "hour", "CAD"),
    "AUD $900 per day": build_fixed_pay(900, "day", "AUD"),
    "500 per day FT": build_fixed_pay(500, "day"),
}
PAY_BY_SALARY_AND_LOCATION = [
    ("900 000 Ft/hó", "Budapest", build_fixed_pay(900000, "month", "HUF")),
    ("1 250 000 Ft/hó", "Hungary", build_fixed_pay(1250000, "month", "HUF")),
    ("55 000 kr per month", "Malmö", build_fixed_pay(55000, "month", "SEK")),
    ("kr. 55.000 per month", "Copenhagen, Denmark", build_fixed_pay(55000, "month", "DKK")),
    ("$50 per hour", "Vancouver, WA", build_fixed_pay(50, "hour", "USD")),
    ("$50 per hour", "Vancouver, BC", build_fixed_pay(50, "hour", "CAD")),
    ("$50 per hour", "Toronto, CA", build_fixed_pay(50, "hour", "CAD")),
    ("$50 per hour", "Perth, WA", build_fixed_pay(50, "hour", "AUD")),
    ("$50 per hour", "Melbourne, FL 32901", build_fixed_pay(50, "hour", "USD")),
    ("$50 per hour", "London, Ontario", build_fixed_pay(50, "hour", "CAD")),
    ("650 per day", "Denmark Hill, London", build_fixed_pay(650, "day")),
    ("650 per day", "London (Canada Water)", build_fixed_pay(650, "day")),
    ("650 per day", "Melbourne, Derbyshire", build_fixed_pay(650, "day")),
    ("650 per day", "Belfast, Northern Ireland", build_fixed_pay(650, "day")),
    ("650 per day", "Newcastle, New South Wales", build_fixed_pay(650, "day", None)),
    ("650 per day", "Tallinn, Estonia", build_fixed_pay(650, "day", None)),
]
DUAL_RATE_SALARIES = [
    "£500/day outside or £650/day inside",
    "£500 outside IR35 / £650 inside IR35",
    "£500pd (Outside IR35), £650pd (Inside IR35)",
    "Outside IR35: £500 per day, Inside IR35: £650 per day",
    "Outside IR35 £500 per day or £650 per day inside",
    "£500 per day OIR35 | £650 per day IIR35",
]
RATES_BY_SALARY = {
    "£650 inside or £500 outside": build_day_rates(650, "inside", (500, "outside")),
    "£500 outside IR35 or £650 umbrella": build_day_rates(500, "outside", (650, None)),
    "£500 Ltd or £650 inside IR35": build_day_rates(500, None, (650, "inside")),
    "£400 PAYE or £520 umbrella, inside IR35": build_day_rates(400, "inside", (520, "inside")),
    "£500 per day inside London, £450 per day outside London": build_day_rates(500, None),
    "£500 per day outside IR35 + £50 per day expenses": build_day_rates(500, "outside"),
}
WORKPLACE_BY_DESCRIPTION = {
    "Hybrid, office based 2 days a week": "hybrid",
    "Hybrid, 3 days office based": "hybrid",
    "Work from home Mondays and Fridays, the rest in our office.": "hybrid",
    "Occasional remote working is possible.": None,
    "Benefits include a work from home allowance.": None,
    "Office based three days per week": "hybrid",
    "1 day remote, not fully on-site": "hybrid",
    "Mostly remote, with 2 days a week in our London office": "hybrid",
    "Mostly remote, in the office once a week": "hybrid",
    "Mostly remote, 1 day a month on site": "hybrid",
    "A hybrid role. Perks: work fully remote for one month a year.": "hybrid",
    "We are hybrid and offer a month of fully remote work.": "hybrid",
    "Office based. You may work remotely from abroad for 20 days per year.": "on-site",
    "Perks include 4 weeks of remote working.": None,
    "Fully on-site for the first two weeks, then remote.": "remote",
    "Remote working is not available. You will be on-site.": "on-site",
    "This is not a remote role: the team is on site in Leeds.": "on-site",
    "On site 5 days a week": "on-site",
    "Work from home on Fridays, office based otherwise": "hybrid",
    "Remote in the first instance": "remote",
    "Mostly remote": "remote",
    "Fully remote or hybrid.": "remote",
    "Fully remote, 4 days a week": "remote",
    "Fully remote. You won't need to be on-site.": "remote",
    "Free on-site parking": None,
}
CLEARANCE_BY_DESCRIPTION = {
    "SC clearance is desirable but not essential": None,
    "Security clearance would be an advantage": None,
    "Security Clearance (SC) is preferred": None,
    "Developed Vetting (DV) clearance would be a plus": None,
    "Ideally you will hold active SC clearance": None,
    "You don't need SC clearance": None,
    "Non-SC cleared candidates welcome": None,
    "Security clearance required: No": None,
    "Desirable:\nKafka\nSC clearance": None,
    "Desirable:\nKafka\n\nSC clearance is needed": "SC",
    "Active SC clearance Desirable skills: Kafka": "SC",
    "Kafka is desirable\nSC cleared people only": "SC",
    "Candidates without SC clearance will not be considered": "SC",
    "SC clearance required, DV clearance desirable": "SC",
    "SC clearance is essential, ideally DV": "SC",
    "It would be advantageous to hold SC clearance": None,
    "Clearance: BPSS (SC desirable)": "BPSS",
    "Active DV (or SC) clearance": "SC",
    "SC or DV": "SC",
    "Must hold DV or SC clearance": "SC",
    "SC cleared or DV cleared": "SC",
    "SC/DV cleared": "SC",
    "BPSS, SC or DV clearance": "BPSS",
    "SC and NPPV3 clearance": "SC",
    "TS/SCI clearance": "TS/SCI",
}
# Each case is (advert fields, expected attributes).
CASES = [
    *(({"salary": salary}, {"pay": expected}) for salary, expected in PAY_BY_SALARY.items()),
    *(
        ({"salary": salary, "location": location}, {"pay": expected})
        for salary, location, expected in PAY_BY_SALARY_AND_LOCATION
    ),
    *(({"salary": salary}, build_day_rates(500, "outside", (650, "inside"))) for salary in DUAL_RATE_SALARIES),
    *(
        ({"description": f"We pay {salary}."}, build_day_rates(500, "outside", (650, "inside")))
        for salary in DUAL_RATE_SALARIES
    ),
    *(({"salary": salary}, expected) for salary, expected in RATES_BY_SALARY.items()),
    *(({"description": text}, {"workplace": expected}) for text, expected in WORKPLACE_BY_DESCRIPTION.items()),
    *(({"description": text}, {"clearance": expected}) for text, expected in CLEARANCE_BY_DESCRIPTION.items()),
    (
        {"salary": "£650 per day", "description": DUAL_RATE_SALARIES[0]},
        build_day_rates(650, "inside", (500, "outside")),
    ),
    ({"description": "A surgeon, at £400 an hour."}, {"pay": build_fixed_pay(400, "hour")}),
    ({"description": "Salary: £5,500 per annum"}, {"pay": build_fixed_pay(5500, "year")}),
    ({"description": "We pay £50 a month towards your gym."}, {"pay": None}),
    ({"location": "UK, Remote", "description": "This job is 100% on-site."}, {"workplace": "on-site"}),
    ({"location": "Remote", "description": "Expect 2 days a week on site."}, {"workplace": "hybrid"}),
    ({"location": "Remote", "description": "Our office based staff like hybrid working."}, {"workplace": "remote"}),
]


@pytest.mark.parametrize(("fields", "expected"), CASES, ids=[" ".join(fields.values()) for fields, _ in CASES])
def test_ambiguous_text_yields_expected_attributes(fields, expected):
    advert = extract_attributes(**fields)
    assert {name: advert[name] for name in expected} == expected


def test_imported_alerts_store_expected_attributes_and_original_salary(unscored_home):
    jobs = []
    for number, (fields, _) in enumerate(CASES, 1):
        description = f"{generate_description(number)}\n\n{fields.get('description', '')}"
        jobs.append(build_job(number, **{"salary": "Competitive", **fields, "description": description}))
    unscored_home.import_mails(*map(build_alert, jobs))
    records = unscored_home.read_jobs()
    for job, (fields, expected) in zip(jobs, CASES, strict=True):
        advert = records[job["job_title"]]["parsed_job"]
        assert advert["salary"] == job["salary"]
        assert {name: advert[name] for name in expected} == expected, fields


@pytest.mark.parametrize(
    ("board_workplace", "description", "expected"),
    [("remote", "100% on-site", "on-site"), ("hybrid", "Remote work", "hybrid"), ("on-site", "Hybrid team", "on-site")],
)
def test_only_explicit_description_overrides_board_workplace(board_workplace, description, expected):
    assert extract_attributes(workplace=board_workplace, description=description)["workplace"] == expected


def test_pound_signs_in_mislabelled_charset_yield_pay_range(unscored_home):
    raw_mail = build_alert(build_job(), charset="cp1252").replace(b'charset="cp1252"', b'charset="utf-8"')
    unscored_home.import_mails(raw_mail)
    (job,) = unscored_home.query_api("--min-score", "0")["jobs"]
    assert job["pay"] == build_pay(500, 600, "GBP", "day")


def test_page_and_api_show_each_rate_with_its_ir35_status(unscored_home):
    job = build_job(salary="£500/day outside or £650/day inside")
    unscored_home.import_mails(build_alert(job))
    page = unscored_home.generate_report()
    assert get_text(page.select_one(".pay")) == "£500/day Outside IR35 or £650/day Inside IR35"
    assert "£650/day inside" in unscored_home.run("job_api", "--show", job["ref"], "--format", "table").stdout
