"""Alerts from boards that have no dedicated parser."""

from tests.parsing.board_mails import LINKEDIN_SENDER, SAMPLE_JOBS, generate_jobs, render_linkedin_html
from tests.support.home import JOBS_STORE, get_job_rows, get_text
from tests.support.mails import build_board_alert, build_mail, compute_past_time


def test_unknown_board_jobs_are_listed_until_expiry_without_leaking_links(pop3_home, model_server, ntfy_server):
    pop3_home.set_settings("notify", min_score=0)
    pop3_home.mailbox.add_mails(build_board_alert(SAMPLE_JOBS))
    pop3_home.run_hourly()
    assert [record["source"] for record in pop3_home.read_jobs().values()] == ["workboard.example"] * 3
    page = pop3_home.read_page()
    for row in get_job_rows(page):
        assert "SECRET" in row.a["href"]
        assert get_text(row.select_one(".source")) == "workboard.example"
    assert "workboard.example : 3 jobs in its last alert" in get_text(page.main)
    assert not ntfy_server.requests

    first_job = pop3_home.query_api("--min-score", "0")["jobs"][0]
    pop3_home.run("popit3", "mark", "star", first_job["group"])
    pop3_home.set_settings("publish", seal=False)
    pop3_home.run_hourly()
    assert len(ntfy_server.requests) == 1
    assert "SECRET" not in str(ntfy_server.requests)
    assert "SECRET" not in str(model_server.prompts)
    assert "SECRET" not in str(pop3_home.read_page())

    pop3_home.run_hourly(days_ahead=16)
    assert not pop3_home.read_jobs()
    assert len(pop3_home.mailbox.read_mails()) == 1


def test_cards_whose_only_occupation_is_in_the_company_name_are_parsed(home):
    titles = ["Goods Inwards", "Night Shift", "Yard Work"]
    html = "".join(
        f'<div><p><a href="https://workboard.example/job/{index}"><b>{title} at Acme Engineers</b></a></p>'
        "<p>Leeds</p><p>£30,000 a year</p></div>"
        for index, title in enumerate(titles)
    )
    home.import_mails(build_mail("3 new jobs for you", html, sender="alerts@workboard.example"))
    assert sorted(record["parsed_job"]["job_title"] for record in home.read_jobs().values()) == titles


def test_numbered_standards_in_a_snippet_are_not_pay(home):
    snippet = "Own ISO 14001 and 45001 for a 24/7 plant."
    html = "".join(
        f'<div><p><a href="https://workboard.example/job/{index}"><b>{title}</b></a></p><p>Leeds</p><p>{snippet}</p></div>'
        for index, title in enumerate(["Safety Advisor", "Plant Manager", "Quality Engineer"])
    )
    home.import_mails(build_mail("3 new jobs for you", html, sender="alerts@workboard.example"))
    adverts = [record["parsed_job"] for record in home.read_jobs().values()]
    assert [(advert["salary"], advert["description"]) for advert in adverts] == [(None, snippet)] * 3


def test_ignore_route_prevents_parsing(home):
    home.set_settings("route", [{"from": "*@workboard.example", "handler": "ignore"}])
    home.import_mails(build_board_alert(SAMPLE_JOBS))
    assert not home.read_store(JOBS_STORE)


def test_card_repeated_with_new_link_is_one_row(home, model_server):
    home.import_mails(
        build_board_alert(SAMPLE_JOBS),
        build_board_alert(SAMPLE_JOBS, date=compute_past_time(1), token="OTHER"),
    )
    page = home.generate_report()
    assert len(get_job_rows(page)) == 3
    assert "Possibly" not in get_text(page)
    assert len(model_server.requests) <= 3


def test_job_on_four_boards_is_one_row_with_four_links(unscored_home):
    shared_job = SAMPLE_JOBS[0]
    alerts = [
        build_board_alert([shared_job, *generate_jobs(1, index)], sender=f"alerts@{domain}", token=domain)
        for index, domain in enumerate(("reed.co.uk", "a.example", "b.example"))
    ]
    unscored_home.import_mails(build_mail("Jobs", render_linkedin_html([shared_job]), sender=LINKEDIN_SENDER), *alerts)
    (row,) = (row for row in get_job_rows(unscored_home.generate_report()) if shared_job[0] in get_text(row))
    assert len(row.select(".offers a")) == 4


def test_sender_whose_alert_has_no_job_is_reported(pop3_home):
    image_html = '<img src="https://a.example/jobs.png">'
    image_only_alert = build_mail("New jobs for you", image_html, sender="alerts@pictures.example")
    pop3_home.mailbox.add_mails(image_only_alert, build_board_alert(SAMPLE_JOBS, subject="25 new jobs"))
    pop3_home.run_hourly()
    for subcommand in ("status", "check"):
        stdout = pop3_home.run("popit3", subcommand).stdout
        assert "pictures.example: its mail of" in stdout
        assert "workboard.example: 3 jobs" in stdout
    page_text = get_text(pop3_home.read_page())
    assert "pictures.example No job found" in page_text
    assert "Needs attention" not in page_text
