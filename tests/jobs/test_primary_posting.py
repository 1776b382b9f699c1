"""The report row of a job with several postings, and the choice of its primary posting."""

from tests.support import mails
from tests.support.home import get_job_rows, get_text
from tests.support.mails import build_alert, build_job, compute_past_time, generate_description
from tests.support.shared_home import get_report_url

ORIGINAL = build_job(1, job_title="Python Developer")
DUPLICATE = ORIGINAL | {"jid": "F" * 18, "company": "Other Agency"}


def test_row_shows_primary_posting_and_links_to_all_postings(home):
    lower_paid = ORIGINAL | {
        "description": f"{generate_description(1)} Call us. fit-9",
        "salary": "£500 per day",
        "location": "London (Hybrid)",
    }
    higher_paid = DUPLICATE | {"description": f"{generate_description(1)} fit-9", "salary": "£550 per day"}
    repost = higher_paid | {"jid": "E" * 18, "ref": "JS-AGAIN"}
    home.import_mails(build_alert(lower_paid), build_alert(higher_paid, date=compute_past_time(2)), build_alert(repost))
    (row,) = get_job_rows(home.generate_report())
    assert get_text(row.select_one(".score")) == "9"
    assert get_text(row.select_one(".pay")) == "£550/day"
    assert get_text(row.select_one(".place")) == "Other Agency · London JobServe 3 adverts"
    assert row.select_one(".job a")["href"].endswith(repost["jid"])
    assert {link["href"][-18:] for link in row.select("a")} == {job["jid"] for job in (lower_paid, higher_paid, repost)}


def test_row_passes_filters_only_if_one_posting_passes_all(unscored_home, open_page):
    unscored_home.import_mails(
        build_alert(ORIGINAL | {"salary": "£600 per day outside IR35"}),
        build_alert(DUPLICATE | {"company": "B", "salary": "£620 per day inside IR35"}),
    )
    unscored_home.generate_report()
    report_url = get_report_url(unscored_home)
    assert "£600/day Outside IR35" in open_page(f"{report_url}?ir35=outside").inner_text("#jobs tbody")
    assert open_page(f"{report_url}?ir35=outside&pay=610").locator("#jobs tbody tr:visible").count() == 0


def test_applied_row_lists_agency_rates_in_descending_order(unscored_home):
    higher_paid = DUPLICATE | {"salary": "£700 per day"}
    unscored_home.import_mails(
        build_alert(ORIGINAL), build_alert(higher_paid), build_alert(build_job(2)), mails.build_confirmation(ORIGINAL)
    )
    rows = get_job_rows(unscored_home.generate_report())
    (applied_row,) = (row for row in rows if "Applied" in get_text(row.select_one(".job")))
    assert get_text(applied_row.select_one(".pay")) == "£700/day"
    assert applied_row.select_one(".job a")["href"].endswith(higher_paid["jid"])
    assert [get_text(item).split(" · ")[0] for item in applied_row.select("li")] == [
        "Other Agency : £700/day",
        "Example Talent Ltd : £500–600/day",
    ]


def test_row_omits_ir35_status_of_another_agencys_posting(unscored_home):
    unscored_home.import_mails(
        build_alert(ORIGINAL | {"salary": "£500 per day outside IR35"}),
        build_alert(DUPLICATE | {"company": "Other", "salary": "£700 per day"}),
    )
    assert [get_text(row.select_one(".pay")) for row in get_job_rows(unscored_home.generate_report())] == ["£700/day"]
