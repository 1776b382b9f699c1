"""Boards that the user adds with `[[board]]` tables in the settings."""

from base64 import urlsafe_b64encode
from urllib.parse import quote

import pytest

from popit.mail.message import Mail
from popit.parsing import router
from popit.settings import BoardSettings, Handler, Route, Settings
from tests.parsing.board_mails import LINKEDIN_SENDER, generate_jobs, render_linkedin_html
from tests.support.home import EVENTS_STORE, get_text
from tests.support.mails import build_alert, build_board_alert, build_job, build_mail, build_reply, compute_past_time

BOARD = {
    "name": "bakerjobs",
    "domains": ["bakers.example"],
    "job_link": r"bakers\.example/jobs/(?P<id>\d+)",
    "address": "https://www.bakers.example/job/{id}",
}
SENDER = "alerts@mail.bakers.example"
TITLES = ["Head Baker", "Pastry Chef", "Bakery Manager"]
DIRECT_LINKS = [f"https://www.bakers.example/jobs/{index}?user=SECRET" for index in range(3)]
# A direct link, a percent-encoded one inside a tracker's link, and a Base64-encoded one.
TRACKED_LINKS = [
    DIRECT_LINKS[0],
    f"https://click.tracker.example/SECRET?to={quote(DIRECT_LINKS[1], safe='')}",
    f"https://click.tracker.example/SECRET/{urlsafe_b64encode(DIRECT_LINKS[2].encode()).decode().rstrip('=')}",
]
PUBLIC_URLS = [f"https://www.bakers.example/job/{index}" for index in range(3)]


def build_user_board_alert(links=TRACKED_LINKS, subject="3 new jobs", sender=SENDER, **options):
    cards = (
        f'<div><p><a href="{link}"><b>{title}</b></a></p><p>Crust {index} Ltd</p><p>Leeds</p></div>'
        for index, (title, link) in enumerate(zip(TITLES, links, strict=True))
    )
    return build_mail(subject, f"<h1>Your job alert</h1>{''.join(cards)}", sender=sender, **options)


def parse_with_board(raw_mail, routes=(), **board_overrides):
    """Return the parse result of `raw_mail` with BOARD in the settings."""
    settings = Settings(route=list(routes), board=[BoardSettings(**BOARD | board_overrides)])
    return router.parse_mail(Mail(raw_mail), settings)


def query_jobs(home):
    """Return (source, job_url, link_is_personal) for each job in the API, in the order of TITLES."""
    jobs = {job["job_title"]: job for job in home.query_api("--min-score", "0")["jobs"]}
    return [(jobs[title]["source"], jobs[title]["job_url"], jobs[title]["link_is_personal"]) for title in TITLES]


def test_board_added_before_import_is_listed_and_publishes_no_token(unscored_home):
    home = unscored_home
    home.set_settings("board", [BOARD])
    home.set_settings("publish", seal=False)
    home.import_mails(build_user_board_alert())
    assert query_jobs(home) == [("bakerjobs", url, False) for url in PUBLIC_URLS]

    page = home.generate_report()
    assert set(PUBLIC_URLS) <= {link.get("href") for link in page.select("a")}
    assert "SECRET" not in (home.site_directory / "JobAnalysis/index.html").read_text()
    assert "bakerjobs" in get_text(page.select_one("[aria-labelledby=boards]"))
    assert "bakerjobs: 3 jobs" in home.run("popit3", "status").stdout


@pytest.mark.parametrize("is_board_added", [True, False])
def test_only_added_board_gets_full_share_of_requests_and_pushes(pop3_home, model_server, ntfy_server, is_board_added):
    pop3_home.set_settings("board", [BOARD] if is_board_added else [])
    pop3_home.set_settings("scoring", daily_limit=5)  # Untrusted senders share a fifth of this.
    pop3_home.set_settings("notify", min_score=0)
    pop3_home.mailbox.add_mails(build_board_alert(generate_jobs(24), sender=SENDER))
    pop3_home.run("popit3")
    assert (len(model_server.requests) > 1) == is_board_added
    assert bool(ntfy_server.requests) == is_board_added


def test_reprocess_applies_added_and_removed_board_to_stored_mail(unscored_home):
    home = unscored_home
    home.import_mails(build_user_board_alert())
    home.set_settings("board", [BOARD | {"domains": ["mail.bakers.example"]}])
    home.run("process_emails")
    assert query_jobs(home) == [("bakers.example", link, True) for link in TRACKED_LINKS]

    home.run("process_emails", "--reprocess")
    assert query_jobs(home) == [("bakerjobs", url, False) for url in PUBLIC_URLS]
    stdout = home.run("popit3", "status").stdout
    assert "bakerjobs: 3 jobs" in stdout
    assert "bakers.example" not in stdout

    home.set_settings("board", [])
    home.run("process_emails", "--reprocess")
    stdout = home.run("popit3", "status").stdout
    assert "bakers.example: 3 jobs" in stdout
    assert "bakerjobs" not in stdout


def test_new_alert_replaces_domain_in_board_list_without_reprocess(unscored_home):
    unscored_home.import_mails(build_user_board_alert(date=compute_past_time(5)))
    unscored_home.set_settings("board", [BOARD])
    unscored_home.import_mails(build_user_board_alert(DIRECT_LINKS))
    stdout = unscored_home.run("popit3", "status").stdout
    assert "bakerjobs: 3 jobs" in stdout
    assert "bakers.example" not in stdout


@pytest.mark.parametrize(
    "domain",
    [
        "BAKERS.Example",
        "*@bakers.example",
        " @bakers.example",
        "*@*.bakers.example",
        "www.bakers.example",
        "https://www.bakers.example/",
    ],
)
@pytest.mark.sampled(5)
def test_board_with_only_name_and_domains_keeps_personal_links_off_plain_page(unscored_home, domain):
    unscored_home.set_settings("board", [{"Name": "Baker Jobs", "DOMAINS": [domain]}])
    unscored_home.set_settings("publish", seal=False)
    unscored_home.import_mails(build_user_board_alert())
    assert query_jobs(unscored_home) == [("Baker Jobs", link, True) for link in TRACKED_LINKS]
    assert "Head Baker" in get_text(unscored_home.generate_report())
    assert "SECRET" not in (unscored_home.site_directory / "JobAnalysis/index.html").read_text()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"name": "Recruiter"}, "board 'Recruiter': `name`"),
        ({"name": ""}, "`board[0].name`"),
        ({"domains": []}, "`board[0].domains`"),
        ({"domains": "bakers.example"}, "`board[0].domains`"),
        ({"domains": ["https://bakers.example/jobs"]}, "board 'bakerjobs': `domains`"),
        ({"job_link": "jobs/(?P<id>"}, "board 'bakerjobs': `job_link`"),
        ({"job_link": ""}, "board 'bakerjobs': `job_link` and `address`"),
        ({"address": ""}, "board 'bakerjobs': `job_link` and `address`"),
        ({"address": "www.bakers.example/{id}"}, "board 'bakerjobs': `address`"),
        ({"address": "https://bakers.example/{id"}, "board 'bakerjobs': `address`"),
        ({"address": "https://bakers.example/{number}"}, "board 'bakerjobs': `address`"),
        ({"address": "https://bakers.example/"}, "board 'bakerjobs': `address`"),
    ],
)
def test_invalid_value_exits_with_status_2_and_names_board_and_key(home, overrides, expected_message):
    home.set_settings("board", [BOARD | overrides])
    home.assert_fails("popit3", "--show", expected_message=expected_message, status=2)


def test_domain_in_two_boards_exits_with_status_2(home):
    home.set_settings("board", [BOARD, BOARD | {"name": "second"}])
    home.assert_fails("popit3", "--show", expected_message="the earlier board 'bakerjobs' already has", status=2)


def test_explain_reports_job_link_that_matches_nothing(home):
    home.set_settings("board", [BOARD | {"job_link": r"/mistyped/(?P<id>\d+)"}])
    (home / "alert.eml").write_bytes(build_user_board_alert())
    assert "match the board's `job_link`" in home.run("process_emails", "--explain", "alert.eml").stdout


def test_pasted_advert_and_receipt_get_public_url(unscored_home):
    home = unscored_home
    home.set_settings("board", [BOARD])
    (home / "advert.txt").write_text(f"Pastry Chef\nLeeds\n{TRACKED_LINKS[1]}\n")
    home.run("popit3", "add", "advert.txt")
    record = home.read_jobs()["Pastry Chef"]
    assert (record["source"], record["parsed_job"]["job_url"]) == ("added", PUBLIC_URLS[1])

    body = f"Your application for the Head Baker position was sent to Crust Ltd.\n\n{DIRECT_LINKS[0]}"
    home.import_mails(build_reply("Application submitted", body, sender="no-reply@bakers.example"))
    (event,) = home.read_store(EVENTS_STORE).values()
    assert (event["kind"], event["source"]) == ("applied", "bakerjobs")
    assert event["advert"]["job_url"] == PUBLIC_URLS[0]


def test_forwarded_and_routed_alerts_are_identified_by_links():
    forward = build_user_board_alert(subject="Fwd: 3 new jobs", sender="me@example.net")
    routed_mail = build_user_board_alert(sender="relay@example.net", List_Unsubscribe="<https://example.net/stop>")
    for result in (parse_with_board(forward), parse_with_board(routed_mail, [Route(Handler.JOBS, to="me@*")])):
        jobs = [(record.source, record.parsed_job.job_url) for record in result.records.values()]
        assert jobs == [("bakerjobs", url) for url in PUBLIC_URLS]


@pytest.mark.parametrize(
    ("link_suffix", "address"),
    [
        ("a%20b", "https://bakers.example/{id}"),
        ("a%0Bb", "https://bakers.example/{id}"),
        ("", "https://bakers.example/{id}"),
        ("user@host", "https://{id}.bakers.example/"),
        ("[", "https://{id}/"),
        ("99999", "https://bakers.example:{id}/"),
    ],
)
def test_group_that_makes_invalid_url_gives_no_public_url(link_suffix, address):
    links = [f"https://bakers.example/{index}/view/{link_suffix}" for index in range(3)]
    result = parse_with_board(build_user_board_alert(links), job_link="/view/(?P<id>.*)", address=address)
    assert [record.parsed_job.public_url for record in result.records.values()] == [None] * 3


def test_user_board_precedes_built_in_board():
    raw_mail = build_mail("3 new jobs", render_linkedin_html(), sender=LINKEDIN_SENDER)
    result = parse_with_board(raw_mail, domains=["linkedin.com"])
    assert {record.source for record in result.records.values()} == {"bakerjobs"}


def test_user_board_does_not_displace_jobserve_parser():
    raw_mail = build_alert(build_job())
    result = parse_with_board(raw_mail, domains=["jobserve.com"], job_link=r"jobserve\.com/(?P<id>\w+)")
    assert result == router.parse_mail(Mail(raw_mail), Settings())
    assert result.retention_policy.is_deletable


@pytest.mark.parametrize("name", ["bakerjobs", "jobserve"])
def test_user_board_mail_expires_but_is_never_deletable(name):
    mail = Mail(build_user_board_alert(subject='"Baker" job alert'))
    settings = Settings(route=[Route(Handler.JOBS, to="me@*")], board=[BoardSettings(**BOARD | {"name": name})])
    for policy in (router.predict_retention_policy(mail, settings), router.parse_mail(mail, settings).retention_policy):
        assert policy.retention_class == "job"
        assert not policy.is_deletable
