"""Pages that are generated while the raw store has mail that isn't parsed."""

from tests.support import mails
from tests.support.home import get_text
from tests.support.mails import build_alert, build_job

TIMETABLE_PAGE = "DavidLloyd/timetable.html"


def test_pages_warn_until_mail_is_parsed(pop3_home):
    pop3_home.run("MyDavidLloydSchedule")
    assert "hasn't been read yet" in get_text(pop3_home.read_page(TIMETABLE_PAGE).header)
    pop3_home.mailbox.add_mails(mails.build_court_booking(), build_alert(build_job(1)))
    pop3_home.run_hourly("--fetch-only")
    report_header = get_text(pop3_home.generate_report().header)
    assert "fetched but not read" in report_header
    assert "All is well" not in report_header
    pop3_home.run("MyDavidLloydSchedule")
    assert "Padel" in get_text(pop3_home.read_page(TIMETABLE_PAGE))
