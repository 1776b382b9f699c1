"""Clustering of postings into jobs: duplicates share a report row, and distinct jobs never do.

A case is a list of postings, each given as overrides of the fields of `build_job`. The overrides are templates (see
`build_case_alerts`). Each case has a unique title and description, so that one import can hold all the cases.
"""

from collections import Counter, defaultdict
from itertools import permutations

import pytest

from tests.support import mails
from tests.support.home import get_job_rows, get_text
from tests.support.mails import build_alert, build_job, compute_past_time, generate_description
from tests.support.shared_home import create_shared_home

BOILERPLATE = " ".join(
    f"Our agency has won award number {word} for placing people well." for word in generate_description(99, 3).split()
)
ORIGINAL = build_job(1, job_title="Python Developer")
SAME_REFERENCE = ORIGINAL | {"jid": "F" * 18}
JOB_NUMBERS_PER_CASE = 100

DUPLICATE_OVERRIDES = {
    "identical posting": {"jid": "{first_jid}"},
    "new reference and pay": {"ref": "{first_ref}-NEW", "salary": "£650 per day"},
    "added first line": {"description": "Urgent, starting on Monday.\n{description}"},
    "truncated description": {"description": "{description:.200}..."},
    "same link with new title": {"jid": "{first_jid}", "job_title": "Senior {title}"},
    "reworded by another agency": {
        "company": "Other Agency",
        "job_title": "{synonymous_title} - Outside IR35",
        "location": "London (Hybrid)",
        "description": "Other Agency is proud to be hiring for a valued client. {description} Send us your CV today.",
    },
}
EQUIVALENT_LOCATIONS = [
    ("Leeds", "Leeds, West Yorkshire"), ("City of London", "London, England, United Kingdom"),
    ("Hybrid - Bristol", "Bristol BS1 (2 days a week)"), ("Remote", "Fully remote, UK"), ("Zürich", "Zurich"),
    ("Austin, TX", "Austin, TX 78701"), ("West London", "London"),
]  # fmt: skip
SINGLE_JOB_CASES = {
    **{name: [{"age_days": 2}, {"ref": "{first_ref}"} | overrides] for name, overrides in DUPLICATE_OVERRIDES.items()},
    **{
        f"two agencies: {first} / {second}": [{"location": first}, {"location": second, "company": "Other"}]
        for first, second in EQUIVALENT_LOCATIONS
    },
}

SAME_REFERENCE_CONFLICTS = {
    "description": ({}, {"description": "{unrelated_description}"}),
    "town": ({}, {"location": "Leeds"}),
    "town with a common suffix": ({"location": "York"}, {"location": "New York"}),
    "seniority": ({}, {"job_title": "Senior {title}"}),
    "work type": ({}, {"work_type": "Permanent"}),
    "IR35 status": ({"salary": "£570 inside IR35"}, {"salary": "£450 outside IR35"}),
}
DISTINCT_LOCATIONS = [
    ("Remote - UK", "Remote - US"), ("Remote", "Aberdeen"), ("Newport, Gwent", "Newport, Isle of Wight"),
    ("London", "London, Ontario"), ("Richmond", "Richmond, North Yorkshire"), ("Cambridge, MA", "Cambridge"),
    ("England", "Scotland"), ("Bangor, Wales", "Bangor, Northern Ireland"), ("West London", "East London"),
    ("London EC2", "London W6"), ("Remote", "UK"), ("Leeds", None), ("Portland, OR", "Portland, ME"),
    ("Remote (Europe)", "Remote"), ("London (Remote)", "London (On-site)"), ("Newcastle", "Newcastle under Lyme"),
]  # fmt: skip
NEW_REFERENCE_CONFLICTS = {
    "language in title": ({}, {"job_title": "{title} (German Speaking)"}),
    "team in title": ({}, {"job_title": "{title}, Fraud Detection"}),
    "DV clearance and pay": ({}, {"job_title": "DV Cleared {title}", "salary": "£800 per day"}),
    "SC clearance": ({}, {"job_title": "{title} - SC Cleared"}),
    "language in description": ({}, {"description": "{description} German is essential."}),
    "pay": ({}, {"salary": "£900 per day"}),
    "currency": ({}, {"salary": "€500 - €600 per day"}),
    "shift in title": ({}, {"job_title": "{title} - Nights"}),
    "inside or outside sales": ({"job_title": "Inside Sales Lead"}, {"job_title": "Outside Sales Lead"}),
    "Hybrid in title": ({}, {"job_title": "Hybrid {title}"}),
    "Remote in title": ({}, {"job_title": "Remote {title}"}),
    "Contract in title": ({}, {"job_title": "Contract {title}"}),
    "Permanent in title": ({}, {"job_title": "Permanent {title}"}),
    "hours": ({"work_type": "Full-time"}, {"work_type": "Part-time"}),
}
TWO_JOB_CASES = {
    **{
        f"same reference: {name}": [first, {"ref": "{first_ref}"} | second]
        for name, (first, second) in SAME_REFERENCE_CONFLICTS.items()
    },
    **{
        f"one agency: {first} / {second}": [{"location": first}, {"location": second}]
        for first, second in DISTINCT_LOCATIONS
    },
    **{f"new reference: {name}": postings for name, postings in NEW_REFERENCE_CONFLICTS.items()},
}

AMBIGUOUS_LOCATION_CASES = {
    " / ".join(locations): [{"location": location, "company": location[-4:]} for location in locations]
    for locations in permutations(["Newport", "Newport, Gwent", "Newport, Shropshire"])
}
ALL_CASES = SINGLE_JOB_CASES | TWO_JOB_CASES | AMBIGUOUS_LOCATION_CASES


def build_case_alerts(case_index, postings):
    """Return one alert for each dict of overrides in `postings`. The key `age_days` sets the alert's date."""
    first_number = JOB_NUMBERS_PER_CASE * (case_index + 1)
    first_job = build_job(first_number)
    placeholders = {
        "title": f"Role {case_index}x Engineer",
        "synonymous_title": f"Role {case_index}x Developer",
        "description": generate_description(first_number),
        "unrelated_description": generate_description(first_number + 1),
        "first_jid": first_job["jid"],
        "first_ref": first_job["ref"],
    }
    alerts = []
    for job_number, overrides in enumerate(postings, first_number):
        templates = {"job_title": "{title}", "description": "{description}"} | overrides
        date = compute_past_time(days=templates.pop("age_days", 0), hours=1)
        fields = {name: template and template.format(**placeholders) for name, template in templates.items()}
        alerts.append(build_alert(build_job(job_number, **fields), date=date))
    return alerts


def get_case_name(job_url):
    """Return the key in `ALL_CASES` of the case that contains the posting at `job_url`."""
    job_number = int(job_url[-18:], 16)
    return list(ALL_CASES)[job_number // JOB_NUMBERS_PER_CASE - 1]


@pytest.fixture(scope="module")
def cases_home(tmp_path_factory):
    alerts = []
    for case_index, postings in enumerate(ALL_CASES.values()):
        alerts += build_case_alerts(case_index, postings)
    with create_shared_home(tmp_path_factory) as home:
        home.set_settings("scoring", daily_limit=0)
        home.import_mails(*alerts)
        yield home


@pytest.fixture(scope="module")
def job_ids_by_case(cases_home):
    job_ids = defaultdict(set)
    for posting in cases_home.query_api("--min-score", "0")["jobs"]:
        job_ids[get_case_name(posting["job_url"])].add(posting["group"])
    return job_ids


@pytest.fixture(scope="module")
def row_counts_by_case(cases_home):
    rows = get_job_rows(cases_home.generate_report())
    return Counter(get_case_name(row.select_one(".job a")["href"]) for row in rows)


@pytest.mark.parametrize("case_name", SINGLE_JOB_CASES)
def test_duplicate_postings_form_one_job(job_ids_by_case, row_counts_by_case, case_name):
    assert len(job_ids_by_case[case_name]) == 1
    assert row_counts_by_case[case_name] == 1


@pytest.mark.parametrize("case_name", TWO_JOB_CASES)
def test_conflicting_postings_form_two_jobs(job_ids_by_case, row_counts_by_case, case_name):
    assert len(job_ids_by_case[case_name]) == 2
    assert row_counts_by_case[case_name] == 2


@pytest.mark.parametrize("case_name", AMBIGUOUS_LOCATION_CASES)
def test_ambiguous_location_does_not_merge_two_specific_locations(job_ids_by_case, case_name):
    assert len(job_ids_by_case[case_name]) == 2


@pytest.mark.parametrize(
    ("first_overrides", "second_overrides"),
    [
        pytest.param(
            {"description": f"Build a search engine for a library. {BOILERPLATE}"},
            {"description": f"Look after the till software of a chain of shops. {BOILERPLATE}"},
            id="boilerplate at end",
        ),
        pytest.param(
            {"description": f"{BOILERPLATE} You will build fraud checks for the cards team."},
            {
                "company": "Other",
                "description": f"{BOILERPLATE} You will move the pensions archive to a new supplier.",
            },
            id="boilerplate at start",
        ),
        pytest.param(
            {"description": f"{generate_description(1)} You need Django."},
            {"company": "Other", "description": f"{generate_description(1)} You need Flask."},
            id="different skill",
        ),
        pytest.param({"description": None, "ref": "JS"}, {"description": None, "ref": "JS"}, id="no description"),
    ],
)
def test_shared_generic_text_does_not_merge_jobs(unscored_home, first_overrides, second_overrides):
    """Each case has its own home, because the cases share text with each other."""
    unscored_home.import_mails(build_alert(ORIGINAL | first_overrides), build_alert(SAME_REFERENCE | second_overrides))
    assert len(get_job_rows(unscored_home.generate_report())) == 2


@pytest.mark.parametrize("title_template", ["Python Developer", "{tool} Developer"])
def test_shared_boilerplate_flags_no_possible_duplicate(unscored_home, title_template):
    jobs = [
        build_job(
            number,
            job_title=title_template.format(tool=f"Tool{number}"),
            description=f"{generate_description(number, 2)} {BOILERPLATE}",
        )
        for number in range(40)
    ]
    unscored_home.import_mails(mails.build_digest(jobs))
    page = unscored_home.generate_report()
    assert len(get_job_rows(page)) == 40
    assert "Possibly" not in get_text(page)


def test_repost_with_new_dates_and_duration_shares_row(unscored_home):
    template = "A {}-month contract at £{} a day, starting on {}. " + generate_description(1)
    original = ORIGINAL | {"description": template.format(12, 600, "5th January")}
    repost = SAME_REFERENCE | {"ref": "JS-NEW", "description": template.format(6, 650, "2 March")}
    unscored_home.import_mails(build_alert(original))
    unscored_home.import_mails(build_alert(repost))
    assert len(get_job_rows(unscored_home.generate_report())) == 1


def test_repost_with_no_pay_does_not_hide_the_earlier_pay(unscored_home):
    original = ORIGINAL | {"salary": "£640 per day"}
    repost = original | {"jid": "B" * 18, "ref": "JS-NEW", "salary": ""}
    unscored_home.import_mails(build_alert(original, date=compute_past_time(2)), build_alert(repost))
    (row,) = unscored_home.generate_report().select("#jobs tbody tr")
    assert "£640/day" in row.select_one(".pay").text


def test_reworded_postings_with_similar_pay_are_flagged_as_possible_duplicates(unscored_home):
    jobs = [
        build_job(
            0,
            company="Agency 0",
            job_title="SC Cleared M365/Azure Developer",
            salary="Up to £455 per day",
            description="Three days on site, building on SharePoint.",
        ),
        build_job(
            1,
            company="Agency 1",
            job_title="M365 Azure Developer - SC Eligible - Inside IR35",
            location="Hybrid - Stratford",
            salary="£450/day",
            description="A year's project in east London.",
        ),
        build_job(
            2,
            company="Agency 2",
            job_title="M365/Azure Developer",
            salary="£800 per day",
            description="Lead a migration for a law firm.",
        ),
    ]
    unscored_home.import_mails(*map(build_alert, jobs))
    rows = get_job_rows(unscored_home.generate_report())
    is_flagged_by_pay = {get_text(row.select_one(".pay b")): "Possibly" in get_text(row) for row in rows}
    assert is_flagged_by_pay == {"up to £455/day": True, "£450/day": True, "£800/day": False}


def test_retitled_posting_of_applied_job_shows_warning(unscored_home):
    retitled = SAME_REFERENCE | {"company": "Other", "job_title": "Senior Python Developer"}
    unscored_home.import_mails(build_alert(ORIGINAL), mails.build_confirmation(ORIGINAL), build_alert(retitled))
    assert get_text(unscored_home.generate_report()).count("Possibly applied for already") == 1
