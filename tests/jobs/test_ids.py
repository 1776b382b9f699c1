"""Stability of job ids across queries, reposts, expiry, merges and splits."""

from hashlib import blake2b

from gdata import gdata
from tests.jobs.test_archive import confirm_clock_jump
from tests.support import mails
from tests.support.home import STATE_STORE, get_job_rows
from tests.support.mails import build_alert, build_job, compute_past_time

ORIGINAL = build_job(1, job_title="Python Developer")
REPOST = ORIGINAL | {"jid": "F" * 18, "ref": "JS-NEW"}


def query_job_ids(home, *arguments, **options):
    """Return the job id of each posting, keyed by the posting's reference."""
    response = home.query_api("--days", "100", "--min-score", "0", *arguments, **options)
    return {posting["reference"]: posting["group"] for posting in response["jobs"]}


def test_job_id_is_hash_of_first_message_id(unscored_home):
    first_alert = b"Message-ID: <first@x>\r\n" + build_alert(ORIGINAL, date=compute_past_time(3))
    unscored_home.import_mails(first_alert, build_alert(REPOST))
    assert set(query_job_ids(unscored_home).values()) == {blake2b(b"<first@x>", digest_size=6).hexdigest()}


def test_filtered_queries_and_report_use_same_job_id(unscored_home):
    unscored_home.import_mails(build_alert(ORIGINAL, date=compute_past_time(5)), build_alert(REPOST))
    (job_id,) = set(query_job_ids(unscored_home).values())
    assert query_job_ids(unscored_home, "--days", "1") == {"JS-NEW": job_id}
    assert query_job_ids(unscored_home, "--search", "JS-NEW") == {"JS-NEW": job_id}
    assert [row["id"] for row in get_job_rows(unscored_home.generate_report("--days", "1"))] == [f"job-{job_id}"]
    assert unscored_home.query_api("--show", job_id)["count"] == 2


def test_late_import_of_older_posting_keeps_job_id(unscored_home):
    unscored_home.import_mails(build_alert(REPOST))
    job_id = query_job_ids(unscored_home)["JS-NEW"]
    unscored_home.import_mails(build_alert(ORIGINAL, date=compute_past_time(5)))
    assert set(query_job_ids(unscored_home).values()) == {job_id}


def test_expiry_of_first_posting_and_reprocess_keep_job_id(unscored_home):
    unscored_home.import_mails(build_alert(ORIGINAL, date=compute_past_time(13)), build_alert(REPOST))
    job_id = query_job_ids(unscored_home)["JS-NEW"]
    unscored_home.generate_report(days_ahead=2)
    unscored_home.run("process_emails", "--reprocess", days_ahead=2)
    assert query_job_ids(unscored_home, days_ahead=2) == {"JS-NEW": job_id}


def test_repost_after_all_postings_expire_reuses_job_id(unscored_home):
    unscored_home.import_mails(build_alert(ORIGINAL, date=compute_past_time(13)))
    job_id = query_job_ids(unscored_home)[ORIGINAL["ref"]]
    assert get_job_rows(unscored_home.generate_report(days_ahead=2)) == []
    unscored_home.import_mails(build_alert(REPOST), days_ahead=3)
    assert query_job_ids(unscored_home, days_ahead=3) == {"JS-NEW": job_id}


def test_merged_jobs_resolve_by_both_ids(unscored_home):
    first_paragraph, second_paragraph = ORIGINAL["description"].split("\n\n")
    unscored_home.import_mails(
        build_alert(ORIGINAL | {"description": first_paragraph}, date=compute_past_time(2)),
        build_alert(REPOST | {"description": second_paragraph}, date=compute_past_time(1)),
    )
    job_ids = query_job_ids(unscored_home)
    first_id, second_id = job_ids[ORIGINAL["ref"]], job_ids["JS-NEW"]
    assert first_id != second_id

    unscored_home.import_mails(build_alert(ORIGINAL | {"jid": "E" * 18, "ref": "JS-WHOLE", "company": "Other"}))
    assert set(query_job_ids(unscored_home).values()) == {first_id}
    assert unscored_home.query_api("--show", first_id)["count"] == 3
    assert unscored_home.query_api("--show", second_id)["count"] == 3


def test_split_job_keeps_id_on_first_posting(unscored_home):
    snippet = ORIGINAL | {"description": ORIGINAL["description"][:200] + "...", "jid": "E" * 18, "ref": "JS-SNIPPET"}
    unscored_home.import_mails(
        build_alert(ORIGINAL, date=compute_past_time(2)), build_alert(snippet, date=compute_past_time(1))
    )
    (original_id,) = set(query_job_ids(unscored_home).values())

    description_with_same_prefix = f"{ORIGINAL['description'][:210]} {mails.generate_description(2)}"
    unscored_home.import_mails(build_alert(REPOST | {"description": description_with_same_prefix}))
    job_ids = query_job_ids(unscored_home)
    assert job_ids[ORIGINAL["ref"]] == original_id
    assert len(set(job_ids.values())) == 3


def test_pruning_deletes_expired_scores_and_keeps_unknown_state_keys(home):
    home.import_mails(build_alert(ORIGINAL))
    with gdata(home / STATE_STORE) as state:
        state["note:1"] = {"date": compute_past_time(400).isoformat(), "text": "Ring them back."}
    home.clock_offset_days = 67
    confirm_clock_jump(home)
    state_keys = list(home.read_store(STATE_STORE))
    assert "note:1" in state_keys
    assert [key for key in state_keys if key.startswith("score:")] == []
