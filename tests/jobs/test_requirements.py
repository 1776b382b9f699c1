"""The effect of `[requirements]` and of dismissals on the order, the scoring, the pushes and the page."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import mails
from tests.support.home import get_job_titles, get_text
from tests.support.mails import build_alert, build_job

CONTRACTOR = {"locations": ["London"], "min_pay": ["£550 per day"], "ir35": "outside", "clearance": "none"}
SENIOR_CV = (
    "Alex Example\nSenior DevOps Engineer\nTwelve years of Kubernetes, Terraform, AWS, Linux, Python and CI/CD.\n"
)


def query_all_jobs(home):
    return home.query_api("--min-score", "0")["jobs"]


def build_contractor_alerts():
    """Return alerts whose titles say how they relate to `CONTRACTOR`."""
    return [
        build_alert(build_job(1, 10, job_title="Underpaid", company="One", salary="£400 per day Outside IR35")),
        build_alert(build_job(2, 9, job_title="Silent", company="Two", salary=None, location="Little Nowhere")),
        build_alert(build_job(3, 8, job_title="Suitable", company="Three", salary="£600 per day Outside IR35")),
        build_alert(build_job(4, 5, job_title="Sibling", company="Three", salary="£132,000 per annum")),
    ]


def test_unmet_job_is_last_and_is_neither_scored_nor_pushed(pop3_home, model_server, ntfy_server):
    pop3_home.set_settings("requirements", **CONTRACTOR)
    pop3_home.set_settings("notify", url=f"{ntfy_server.url}/topic")
    pop3_home.mailbox.add_mails(*build_contractor_alerts())
    pop3_home.run_hourly()
    jobs = query_all_jobs(pop3_home)
    assert [(job["job_title"], job["rank_score"]) for job in jobs] == [
        ("Suitable", 7.8),
        ("Silent", 6.9),
        ("Sibling", 4.7),
        ("Underpaid", 0),
    ]
    assert jobs[-1]["requirements"] == {"location": "met", "pay": "unmet", "ir35": "met", "clearance": "unknown"}
    assert get_job_titles(pop3_home.read_page()) == [job["job_title"] for job in jobs]
    assert len(model_server.requests) == 3
    assert "Underpaid" not in str(ntfy_server.requests)
    assert "pay rules out 1 of 4 jobs; 2 meet it, and 1 don't say" in pop3_home.run("popit3", "status").stdout

    for floor in ("700/day", "300/day"):
        pop3_home.set_settings("requirements", min_pay=[floor])
        pop3_home.run_hourly()
    assert len(model_server.requests) == 4


def test_junior_underpaid_and_cleared_jobs_follow_the_suitable_ones_with_no_key(embedding_home):
    home = embedding_home
    home.set_settings("scoring", daily_limit=0, preferences="Outside IR35")
    (home / "cv.txt").write_text(SENIOR_CV)
    date = f"Date: {mails.NOW:%a, %d %b %Y %H:%M:%S} +0000\n".encode()
    home.import_mails(date + Path(__file__).with_name("requirements-alert.eml").read_bytes())
    score_by_title = {job["job_title"]: job["rank_score"] for job in query_all_jobs(home)}
    assert score_by_title["Junior DevOps Engineer"] < score_by_title["AWS Kubernetes Consultant"]
    assert "`scoring.preferences`, so it changes nothing" in home.run("popit3", "status").stdout
    home.set_settings("requirements", **CONTRACTOR, min_seniority="senior")
    assert [bool(job["rank_score"]) for job in query_all_jobs(home)] == [True, True, False, False, False]


def test_short_job_terms_in_a_card_are_checked(home):
    home.set_settings("requirements", locations=["Leeds"], needs_sponsorship=True)
    raw_mail = Path(__file__).with_name("requirements-alert.eml").read_bytes()
    terms = b"<span>London</span><br><span>100% remote within the UK</span><br><span>Visa sponsorship available</span>"
    home.import_mails(
        f"Date: {mails.NOW:%a, %d %b %Y %H:%M:%S} +0000\n".encode() + raw_mail.replace(b"<span>London</span>", terms)
    )
    (job,) = (job for job in query_all_jobs(home) if job["company"] == "Gamma Ltd")
    assert job["requirements"] == {"location": "met", "sponsorship": "met"}


def test_best_paid_posting_leads_the_row_and_gives_the_verdicts(home):
    home.set_settings("requirements", min_pay="780/day")
    description = f"{mails.generate_description(1)} fit-9"
    home.import_mails(
        build_alert(build_job(1, job_title="Engineer", description=description, salary="£650 - £750 per day")),
        build_alert(
            build_job(2, job_title="Engineer", description=description, salary="£800 per day", company="Other")
        ),
    )
    assert [(job["company"], job["rank_score"]) for job in query_all_jobs(home)] == [
        ("Other", 9),
        ("Example Talent Ltd", 9),
    ]
    assert get_text(home.generate_report().select_one("#jobs .pay")) == "£800/day"


def test_only_a_dismissal_for_the_role_teaches(home):
    home.set_settings("scoring", daily_limit=0)
    home.set_settings("requirements", min_pay="550/day")
    salaries = ("£600 per day", "£400 per day", "£700 per day")
    home.import_mails(*(build_alert(build_job(number, salary=salary)) for number, salary in enumerate(salaries)))
    paid_id, underpaid_id, _ = (job["group"] for job in sorted(query_all_jobs(home), key=lambda job: job["job_title"]))

    def count_moved_jobs(*arguments):
        home.run("popit3", "mark", "dismiss", *arguments)
        home.run("newparser_jobserve")
        return sum(bool(job["moved"]) for job in query_all_jobs(home) if not job["mark"])

    assert count_moved_jobs(underpaid_id) == 0
    assert count_moved_jobs(paid_id, "--reason", "Pay") == 0
    assert count_moved_jobs(paid_id) == 1


def test_dismissed_company_goes_last_until_one_of_its_jobs_is_cleared(home):
    home.import_mails(*build_contractor_alerts())
    id_by_title = {job["job_title"]: job["group"] for job in query_all_jobs(home)}
    home.run("popit3", "mark", "dismiss", id_by_title["Sibling"], "--reason", "company")
    assert [job["rank_score"] for job in query_all_jobs(home)] == [10, 9, 0, 0]
    home.run("popit3", "mark", "clear", id_by_title["Suitable"])
    assert [(job["rank_score"], job["mark"]) for job in query_all_jobs(home)][2:] == [(8, None), (5, "dismiss")]


def test_page_shows_verdicts_and_takes_a_reason(home, open_page):
    home.set_settings("requirements", **CONTRACTOR)
    home.import_mails(*build_contractor_alerts())
    home.generate_report()
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri())
    expect(page.locator("#picks h3")).to_have_text(["Suitable", "Silent", "Sibling"])
    expect(page.locator("#picks .pay").last).to_contain_text("£132k/year ≈ £600/day")
    page.click("#picks summary >> nth=0")
    expect(page.locator("#picks .rank-steps").first).to_have_text(
        "The model’s score → 8 For what is unknown: clearance → 7.8"
    )

    page.locator("#picks").get_by_label("Dismiss: Sibling").click()
    page.locator("#undo select").select_option("company")
    expect(page.locator("#picks h3")).to_have_text(["Silent"])
    page.click("#jobs-tab")
    page.get_by_text("Restore its jobs").press("Enter")
    page.click("#today-tab")
    expect(page.locator("#picks h3")).to_have_text(["Suitable", "Silent"])

    page.get_by_text("1 new job ruled out").press("Enter")
    expect(page.locator("#jobs summary")).to_have_text(["£400/day, below £550."])


def test_plain_page_puts_unmet_job_last_without_its_verdict(home):
    home.set_settings("requirements", **CONTRACTOR)
    home.set_settings("publish", seal=False)
    home.import_mails(*build_contractor_alerts())
    page = home.generate_report()
    assert get_job_titles(page) == ["Silent", "Suitable", "Sibling", "Underpaid"]
    assert [badge.text for badge in page.select("#jobs .badge")] == ["9", "8", "5", "0"]
    assert "550" not in get_text(page)


def test_page_of_an_american_user_has_dollars_a_year_and_no_british_filters(home, open_page):
    home.set_settings("timezone", "America/Los_Angeles")
    jobs = [
        build_job(number, 8, salary=f"{pay} a year", location="Remote", work_type=None)
        for number, pay in enumerate(("$90,000", "150,000"))
    ]
    home.import_mails(*map(build_alert, jobs))
    home.generate_report()
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri(), tab="jobs")
    page.click("text=Filters")
    page.get_by_label("Minimum pay (USD)").fill("100000")
    expect(page.locator("#jobs .pay b")).to_have_text(["$150k/year"])
    expect(page.locator("[name=ir35], [name=clearance]")).to_have_count(0)
    page.click("text=Pay chart")
    expect(page.locator("figcaption").first).to_contain_text("a year")


def test_board_default_applies_unless_the_advert_states_otherwise(home):
    home.disable_ranking()
    home.set_settings("board", [{"name": "example", "domains": ["example.net"], "ir35": "Outside"}])
    cards = "".join(
        f'<div><h2><a href="https://example.net/job/{number}">{title}</a></h2><p>Acme Ltd</p><p>London</p></div>'
        for number, title in enumerate(("Platform Engineer", "Cloud Engineer (Inside IR35)"))
    )
    home.import_mails(mails.build_mail("2 new jobs", cards, sender="alerts@example.net"))
    assert sorted(job["ir35"] for job in query_all_jobs(home)) == ["inside", "outside"]


@pytest.mark.parametrize("script", ["popit3", "job_api"])
def test_ambiguous_location_is_a_settings_error(home, script):
    home.set_settings("requirements", locations="Newport")
    home.assert_fails(script, expected_message="`requirements.locations` 'Newport' is ambiguous", status=2)
