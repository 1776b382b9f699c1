"""Generates the sample in `format1/` by running release be10dea. All of its mail is synthetic.

git worktree add ../format1 be10dea
.venv-dev/bin/python -m tests.upgrade.make_format1 ../format1 tests/upgrade/format1
"""

from tests.support import mails, servers
from tests.support.fake_servers import FakeHttpServer, FakeModelServer
from tests.support.home import CV, Home
from tests.support.mails import build_alert, build_job, compute_past_time
from tests.upgrade import samples

CV_WITH_ADDRESS = f"{CV}Address: 1 Example Road, Leeds LS1 1AA\nDate of birth: 1 May 1980\n"
JOBS = {
    "starred": build_job(1, model_score=9, job_title="Starred Developer"),
    "duplicate": build_job(1, model_score=9, job_title="Starred Developer", jid="A" * 18, company="Other Agency"),
    "dismissed": build_job(2, model_score=8, job_title="Dismissed Developer"),
    "applied": build_job(3, model_score=9, job_title="Applied Developer"),
    "expired": build_job(4, model_score=9, job_title="Expired Developer"),
    "london": build_job(5, model_score=9, job_title="Twin Developer", location="London"),
    "ontario": build_job(
        5, model_score=9, job_title="Twin Developer", location="London, Ontario", jid="B" * 18, ref="JS-5B"
    ),
}
LINKEDIN_BODY = "Linked Analyst\nAcme\nLeeds\n\nView job: https://www.linkedin.com/comm/jobs/view/77/?midToken=SECRET\n"
INDEED_BODY = """Sonar Tester\nAcme - Bristol\n£400 an hour\nTest the sonar of submarines with a small team, fit-9…
1 day ago\nhttps://uk.indeed.com/pagead/clk/dl?ad=SECRET\n"""
STARRED_TITLES = ["Starred Developer", "Expired Developer", "Linked Analyst", "Twin Developer"]
DISMISSED_TITLES = ["Dismissed Developer", "Sonar Tester"]


def build_mails():
    alerts = [
        build_alert(job, date=compute_past_time(13 if name == "expired" else 1, hours=-index))
        for index, (name, job) in enumerate(JOBS.items())
    ]
    return [
        *alerts,
        mails.build_mail("1 new job", plain=LINKEDIN_BODY, sender="jobalerts-noreply@linkedin.com"),
        mails.build_mail("1 new job", plain=INDEED_BODY, sender="alert@indeed.com"),
        mails.build_confirmation(JOBS["applied"] | {"description": "See the site."}),
        mails.build_mail("Review Your Profile", "<p>Please do.</p>"),
        mails.build_court_booking(Date="5 June 2045"),
        mails.build_personal_mail(),
    ]


def mark_jobs_in_browser(home):
    """Star STARRED_TITLES and dismiss DISMISSED_TITLES on the report, and return the browser's localStorage."""
    with samples.launch_chromium() as browser:
        page = browser.new_page()
        page.goto((home.site_directory / samples.REPORT_PATH).as_uri())
        for button_selector, titles in ((".star", STARRED_TITLES), (".dismiss", DISMISSED_TITLES)):
            for title in titles:
                row = page.locator("#jobs tbody tr", has=page.locator(".job", has_text=title))
                row.locator(button_selector).click()
        return samples.read_local_storage(page)


def generate_sample(checkout, output_directory, temporary_directory):
    with (
        servers.Dovecot(servers.Certificates(temporary_directory)) as dovecot,
        FakeModelServer() as model,
        FakeHttpServer() as ntfy,
    ):
        home = Home(temporary_directory / "home", model, checkout)
        (home / "cv.txt").write_text(CV_WITH_ADDRESS)
        home.use_mailbox(dovecot)
        home.set_settings("mailbox", delete_expired=False)
        home.set_settings("notify", url=ntfy.url)
        home.mailbox.add_mails(*build_mails())
        home.run_hourly()
        local_storage = mark_jobs_in_browser(home)
        home.run_hourly(days_ahead=2)
        api_response = home.query_api("--min-score", "0", days_ahead=2)
    samples.save_sample(home, output_directory, browser=local_storage, api=api_response)


if __name__ == "__main__":
    samples.run_generator(generate_sample)
