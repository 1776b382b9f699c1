"""The `scoring.exclude` rules."""

from tests.support.home import get_job_rows, get_text
from tests.support.mails import build_alert, build_job, compute_past_time


def test_excluded_and_expired_jobs_are_not_sent_to_model(home, model_server):
    home.set_settings("scoring", exclude=["java", "Milton Keynes", "c"])
    titles = ["JAVA Developer", "JavaScript Developer", "C# Developer"]
    home.import_mails(
        *(build_alert(build_job(number, job_title=title)) for number, title in enumerate(titles)),
        build_alert(build_job(5, location="Milton-Keynes")),
        build_alert(build_job(6), date=compute_past_time(15)),
    )
    assert len(model_server.requests) == 2
    assert home.read_scores()["JAVA Developer"] is None
    assert sorted(get_text(row.summary) for row in get_job_rows(home.generate_report())[2:]) == [
        "Excluded by the rule “Milton Keynes”.",
        "Excluded by the rule “java”.",
    ]


def test_exclude_rule_matches_salary_text_and_extracted_ir35_status(home):
    home.set_settings("scoring", exclude=["inside IR35", "commission only"], daily_limit=0)
    salaries = (
        "£500 per day inside",
        "Commission only",
        "£500 per day (not inside IR35)",
        "£500/day outside or £650/day inside",
    )
    home.import_mails(
        *(build_alert(build_job(number, salary=salary)) for number, salary in enumerate(salaries)),
        build_alert(build_job(4, description="It is in scope of IR35.")),
    )
    jobs = sorted(home.query_api("--min-score", "0")["jobs"], key=lambda job: job["job_title"])
    assert [job["excluded"] for job in jobs] == ["inside IR35", "commission only", None, None, "inside IR35"]
