"""Generates the sample in `format2/` by running release 4844609. All of its mail is synthetic.

    git worktree add ../format2 4844609
    .venv-dev/bin/python -m tests.upgrade.make_format2 ../format2 tests/upgrade/format2

The embedding model must be in the Hugging Face cache. The sample's page key protects nothing but the sample.

Every command runs under faketime, here and in the tests, so no record in the sample ever reaches an age limit.
UPGRADE_TIME is in the future because the test servers' certificates are not valid in the past.
"""

import json
import shutil
from datetime import UTC, datetime, timedelta

from huggingface_hub.constants import HF_HUB_CACHE

from gdata import gdata
from tests.support import mails, servers
from tests.support.fake_servers import FakeHttpServer, FakeModelServer, FakeSignInServer, build_completion
from tests.support.home import JOBS_STORE, Home
from tests.support.mails import build_alert, build_job
from tests.upgrade import samples

# Just after midnight, so that the first run after the upgrade does the daily pruning.
UPGRADE_TIME = datetime(2045, 2, 7, 0, 30, tzinfo=UTC)
MAILBOX_USER = "alex@example.org"
KEY_FILE_NAME = "config.toml.key"


def build_trade_job(number, title, duties, score=8):
    """Return a job whose description is specific to `title`, so that feedback on it affects only similar jobs."""
    return build_job(number, job_title=title, description=f"{title} required. {duties} " * 4 + f"fit-{score}")


EXPIRED_JOBS = {
    "starred": build_trade_job(1, "Pastry Chef", "Bake croissants, tarts and cakes in a hotel kitchen."),
    "dismissed": build_trade_job(2, "Tax Accountant", "Prepare corporation tax returns and advise on VAT."),
    "applied": build_trade_job(3, "Marine Biologist", "Survey reefs and analyse samples of plankton.", score=9),
    "starred offline": build_trade_job(4, "Piano Tuner", "Tune and regulate concert grand pianos."),
    "unmarked": build_trade_job(5, "Airline Pilot", "Fly short-haul passenger routes from Gatwick."),
}
LIVE_JOBS = {
    "starred": build_job(11, model_score=9, job_title="Starred Developer"),
    "duplicate": build_job(11, model_score=9, job_title="Starred Developer", jid="A" * 18, company="Other Agency"),
    "dismissed": build_trade_job(12, "Forklift Driver", "Load lorries and move pallets in a warehouse."),
    "dismissed offline": build_trade_job(13, "Dental Nurse", "Assist the dentist and sterilise instruments."),
    "applied manually": build_trade_job(14, "Town Planner", "Assess planning applications for the council."),
    "moved up": build_trade_job(15, "Head Pastry Chef", "Lead the bakers who make our cakes and tarts.", score=6),
    "moved down": build_trade_job(16, "Senior Tax Accountant", "Review tax returns and VAT filings.", score=7),
}
UNSEEN_JOB = build_trade_job(17, "Tree Surgeon", "Prune and fell trees in parks and gardens.")
EXTERNAL_RECORD_KEY = "<external@example.org>"
SYNCED_NOTE = "Ask about the team’s size"
UNSYNCED_NOTE = "Bring the diving certificate"


def compute_time(days_before):
    return UPGRADE_TIME - timedelta(days=days_before)


def set_clock(home, days_before=0):
    """Run the later commands in `home` with a clock that starts `days_before` days before UPGRADE_TIME."""
    home.clock_offset_days = (compute_time(days_before) - datetime.now(UTC)) / timedelta(days=1)


def configure_home(home, dovecot, sign_in, web_server):
    home.use_mailbox(dovecot, sign_in, MAILBOX_USER)
    home.set_settings("mailbox", delete_expired=False)  # `restore_sample` needs consecutive UIDLs.
    home.use_webdav(web_server)


def query_all(home):
    """Return the API's responses for all jobs, all applications, and the full text of two expired jobs."""
    return {
        "jobs": home.query_api("--min-score", "0", "--days", "30"),
        "applications": home.query_api("--applications"),
        "expired starred job": home.query_api("--show", EXPIRED_JOBS["starred"]["ref"]),
        "application for expired job": home.query_api("--show", EXPIRED_JOBS["applied"]["ref"]),
    }


def build_alerts(jobs, days_before):
    return [
        build_alert(job, date=compute_time(days_before) + timedelta(minutes=index)) for index, job in enumerate(jobs)
    ]


def build_old_mails():
    application = EXPIRED_JOBS["applied"] | {"description": "See the site."}
    return [
        *build_alerts(EXPIRED_JOBS.values(), days_before=17.5),
        mails.build_confirmation(application, date=compute_time(17.25)),
    ]


def build_application_mails():
    """Return receipts for two applications to Acme, an invitation for one, and two mails that match both."""

    def build_receipt(title, days_before):
        body = f"We have received your application for the {title} position."
        return mails.build_reply("Thank you for applying to Acme", body, date=compute_time(days_before))

    def build_update(topic, sentence, days_before, calendar=None):
        body = f"Thank you for your interest in {topic}. {sentence}"
        return mails.build_reply("Your application", body, calendar=calendar, date=compute_time(days_before))

    calendar = mails.build_calendar(":20450210T100000Z")
    return [
        build_receipt("Data Engineer", 9.5),
        build_receipt("Site Reliability Engineer", 8.5),
        build_update("Acme", "We have decided to move forward with other candidates.", 5.5),
        build_update("Acme", "Your application is still under review.", 6.5),
        build_update(
            "the Data Engineer position at Acme", "We would like to invite you to an interview.", 2.5, calendar
        ),
    ]


def build_booking_mails():
    """Return an unchanged booking, a changed one, a cancelled one, and a cancellation that matches none."""
    booked, amended = compute_time(4.5), compute_time(3.5)
    return [
        mails.build_court_booking("DL-BOOK-0001", date=booked, Date="11 February 2045"),
        mails.build_court_booking("DL-MOVE-0002", date=booked, Date="12 February 2045"),
        mails.build_court_booking("DL-DROP-0003", date=booked, Date="13 February 2045"),
        mails.build_court_booking(
            "DL-MOVE-0002",
            "Your booking",
            "Your booking has been changed.",
            amended,
            Date="12 February 2045",
            Time="<s>18:00 - 19:00</s> 20:00 - 21:00",
        ),
        mails.build_cancellation("DL-DROP-0003", amended),
        mails.build_court_booking(
            None, "Booking cancelled", "Your booking has been cancelled.", amended, Date="15 February 2045"
        ),
    ]


def build_recent_mails():
    return [
        *build_alerts(LIVE_JOBS.values(), days_before=1.5),
        *build_application_mails(),
        *build_booking_mails(),
        mails.build_mail("Review Your Profile", "<p>Please do.</p>", date=compute_time(1.5)),
        mails.build_personal_mail(date=compute_time(1.5)),
    ]


def write_external_record(home):
    """Add a job record with only the basic fields, as another program would."""
    advert = {
        "job_title": "External Archivist",
        "company": "Records Ltd",
        "location": "York",
        "salary": "£40,000 per annum",
        "description": "<p>Catalogue <b>medieval</b> manuscripts.</p>",
        "ref": "EXT-1",
    }
    with gdata(home / JOBS_STORE, "w") as store:
        store[EXTERNAL_RECORD_KEY] = {
            "subject": "External Archivist",
            "date": compute_time(2.5).isoformat(),
            "job_type": "alert",
            "parsed_job": advert,
            "score": 6,
            "score_reason": "Scored by another program.",
            "scored_job": json.dumps({"score": 6, "reason": "Scored by another program."}),
        }


def reject_low_token_limit(request):
    """Respond as a reasoning model does when its token limit is too low for any output."""
    if get_token_limit(request) < 10_000:
        return build_completion("", finish_reason="length")
    return None


def get_token_limit(request):
    body = json.loads(request.body)
    return body.get("max_tokens") or body["max_completion_tokens"]


def mark_job(home, action, job):
    (entry, *_) = home.query_api("--show", job["ref"])["jobs"]
    home.run("popit3", "mark", action, entry["group"])


def create_browser_context(browser):
    """Return a context whose viewport is tall enough for every job to count as seen."""
    viewport = {"width": 1200, "height": 4000}
    return browser.new_context(viewport=viewport, ignore_https_errors=True, http_credentials=servers.DAV_CREDENTIALS)


def open_report(context, home):
    page = context.new_page()
    page.clock.set_system_time(datetime.now(UTC) + timedelta(days=home.clock_offset_days))
    page.goto(home.get_links()["Report"])
    page.wait_for_selector("body.ready")
    return page


def close_report(page):
    page.wait_for_timeout(1500)  # For the page to record the seen jobs and upload its marks.
    local_storage = samples.read_local_storage(page)
    page.close()
    return local_storage


def press_job_button(page, action, job):
    page.locator("#jobs").get_by_label(f"{action}: {job['job_title']}", exact=True).press("Enter")


def find_application_row(page, title):
    return page.locator("#applied tr[data-ids]", has=page.locator(".job", has_text=title))


def write_note(page, title, note):
    row = find_application_row(page, title)
    row.locator("summary").click()
    row.locator("textarea").fill(note)
    row.locator("textarea").blur()


def simulate_usage(home, browser):
    """Use the release for 17 days.

    Returns:
        The API's entries for EXPIRED_JOBS before they expired, and the localStorage of a browser that could
        never upload its marks.
    """
    online_context, offline_context = create_browser_context(browser), create_browser_context(browser)
    offline_context.route("**/marks.txt", lambda route: route.abort())

    set_clock(home, days_before=17)
    home.mailbox.add_mails(*build_old_mails())
    home.run_hourly()
    mark_job(home, "star", EXPIRED_JOBS["starred"])
    mark_job(home, "dismiss", EXPIRED_JOBS["dismissed"])
    home.run_hourly()
    expired_jobs = home.query_api("--min-score", "0")["jobs"]
    page = open_report(offline_context, home)
    press_job_button(page, "Star", EXPIRED_JOBS["starred offline"])
    close_report(page)

    set_clock(home, days_before=0.2)
    home.mailbox.add_mails(*build_recent_mails())
    home.run_hourly()
    write_external_record(home)
    mark_job(home, "applied", LIVE_JOBS["applied manually"])
    page = open_report(online_context, home)
    press_job_button(page, "Star", LIVE_JOBS["starred"])
    press_job_button(page, "Dismiss", LIVE_JOBS["dismissed"])
    write_note(page, "Data Engineer", SYNCED_NOTE)
    find_application_row(page, EXPIRED_JOBS["applied"]["job_title"]).locator("select").select_option("offer")
    page.locator(".doubt", has_text="other candidates").get_by_role("button", name="Site Reliability").click()
    close_report(page)
    home.run_hourly()
    page = open_report(offline_context, home)
    press_job_button(page, "Dismiss", LIVE_JOBS["dismissed offline"])
    write_note(page, EXPIRED_JOBS["applied"]["job_title"], UNSYNCED_NOTE)
    local_storage = close_report(page)

    set_clock(home, days_before=0.1)
    home.mailbox.add_mails(*build_alerts([UNSEEN_JOB], days_before=1.25))
    home.run_hourly()

    set_clock(home, days_before=0.05)
    home.set_settings("mailbox", port=1)  # Nothing listens there, so the last run records a failure.
    home.run("popit3", status=1)
    return expired_jobs, local_storage


def generate_sample(checkout, output_directory, temporary_directory):
    certificates = servers.Certificates(temporary_directory)
    with (
        servers.Dovecot(certificates) as dovecot,
        servers.Nginx(certificates) as nginx,
        FakeSignInServer(certificates.create_server_context()) as sign_in,
        FakeModelServer() as model,
        FakeHttpServer() as ntfy,
        samples.launch_chromium() as browser,
    ):
        model.fault = reject_low_token_limit
        home = Home(temporary_directory / "home", model, checkout)
        home.environment["HF_HUB_CACHE"] = HF_HUB_CACHE
        configure_home(home, dovecot, sign_in, nginx)
        home.set_settings("notify", url=ntfy.url)
        expired_jobs, local_storage = simulate_usage(home, browser)

        set_clock(home)
        installation = {
            "home": str(home.directory),
            "publish_url": home.settings["publish"]["url"],
            "links": home.get_links(),
            "status": home.run("popit3", "status", status=1).stdout.splitlines(),
        }
        samples.save_sample(
            home,
            output_directory,
            browser=local_storage,
            api=query_all(home),
            expired_jobs=expired_jobs,
            installation=installation,
        )
        shutil.copy(home.config.with_name(KEY_FILE_NAME), output_directory)
        shutil.copytree(home.upload_directory, output_directory / "webdav")


if __name__ == "__main__":
    samples.run_generator(generate_sample)
