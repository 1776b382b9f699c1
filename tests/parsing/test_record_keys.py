"""Stability of record keys when a Message-ID is duplicated or missing."""

from tests.support.home import JOBS_STORE
from tests.support.mails import build_alert, build_job, build_mail, compute_past_time, render_card, render_page

SHARED_MESSAGE_ID = "<same@x>"


def build_colliding_alert(job_number, date=None):
    html = render_page(render_card(build_job(job_number)))
    return build_mail('"x" job alert', html, date=date, Message_ID=SHARED_MESSAGE_ID)


def read_titles_by_key(home):
    return {key: record["parsed_job"]["job_title"] for key, record in home.read_store(JOBS_STORE).items()}


def test_mails_sharing_message_id_get_distinct_stable_keys(unscored_home):
    unscored_home.import_mails(build_colliding_alert(2))
    unscored_home.import_mails(build_colliding_alert(3), build_colliding_alert(1, compute_past_time(3)))
    titles_by_key = read_titles_by_key(unscored_home)
    assert sorted(titles_by_key.values()) == [f"Python Developer {number}" for number in (1, 2, 3)]
    assert titles_by_key[SHARED_MESSAGE_ID] == "Python Developer 2"

    redelivered_alerts = [b"Received: by another.example\r\n" + build_colliding_alert(number) for number in (2, 3)]
    unscored_home.import_mails(*redelivered_alerts)
    assert read_titles_by_key(unscored_home) == titles_by_key

    unscored_home.run("process_emails", "--reprocess")
    assert read_titles_by_key(unscored_home) == titles_by_key


def test_mail_without_message_id_or_date_keeps_its_record_after_reprocess(home):
    lines = build_alert(build_job()).split(b"\r\n")
    home.import_mails(b"\r\n".join(line for line in lines if not line.startswith((b"Date:", b"Message-ID:"))))
    original_records = home.read_store(JOBS_STORE)
    assert len(original_records) == 1

    home.run("process_emails", "--reprocess", days_ahead=1)
    assert home.read_store(JOBS_STORE) == original_records
