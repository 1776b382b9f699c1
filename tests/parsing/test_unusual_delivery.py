"""Mail whose sender is in To, whose HTML part exceeds a limit, or that has another mail attached."""

from email import message_from_bytes
from email.policy import SMTP

import pytest

from tests.parsing.board_mails import LINKEDIN_SENDER, render_linkedin_text
from tests.parsing.parsers import parse_mail
from tests.support.home import EVENTS_STORE, get_text
from tests.support.mails import build_mail, build_reply

AGENT = "jo.bloggs@agency.example"
INVITATION = "Thank you for your application for the Head Baker position. We would like to invite you to an interview."
OFFER = "Further to your interview, we are pleased to offer you the position of Head Baker."
REJECTION = "Thank you for your application for the Head Baker position. We have decided not to proceed."
VACANCY = (
    "Hi,\n\nI have a new contract role for my client.\n\nRole: Python Developer\nLocation: Leeds\nRate: £550 per day\n"
)
OVERSIZED_HTML = {
    "nested deeper": "<div>" * 600 + "job",
    "20,000 lines": "job<br>" * 21_000,
    "2 MB": "job " * 600_000,
}


def attach_mail(raw_mail, attached_raw_mail):
    message = message_from_bytes(raw_mail, policy=SMTP)
    message.add_attachment(message_from_bytes(attached_raw_mail, policy=SMTP))
    return message.as_bytes()


def test_mail_to_bcc_recipients_counts_and_note_to_self_does_not(home):
    user = "me@example.org"
    home.set_settings("mailbox", user=user)
    home.disable_ranking()
    home.import_mails(
        build_reply("Interview", INVITATION, sender=AGENT, to=AGENT),
        build_reply("Your application", REJECTION, sender="hr@crust.example", to="hr@crust.example"),
        build_reply("Python Developer, Leeds", VACANCY, sender=AGENT, to=AGENT),
        build_reply("Draft", OFFER, sender=user, to=user),
        build_reply("Java Developer, Leeds", VACANCY.replace("Python", "Java"), sender=user, to=user),
    )
    events = [event for event in home.read_store(EVENTS_STORE).values() if not event.get("is_vacancy")]
    assert sorted(event["kind"] for event in events) == ["interview", "rejected"]
    assert list(home.read_jobs()) == ["Python Developer"]


def test_delivered_to_header_identifies_note_to_self():
    assert parse_mail(build_reply("Offer", OFFER, sender=AGENT, to=AGENT, Delivered_To=AGENT)).event is None


@pytest.mark.parametrize("limit", OVERSIZED_HTML)
def test_plain_part_replaces_html_over_limit(limit):
    offer = build_mail("Good news", OVERSIZED_HTML[limit], OFFER, sender=AGENT, cte="base64")
    alert = build_mail(
        "3 new jobs", OVERSIZED_HTML[limit], render_linkedin_text(), sender=LINKEDIN_SENDER, cte="base64"
    )
    assert parse_mail(offer).event.kind == "offer"
    assert parse_mail(alert).records


@pytest.mark.parametrize(
    "plain",
    [None, "View this mail in your browser.", "Thank you for applying for the Head Baker position. See the HTML."],
)
@pytest.mark.parametrize("limit", OVERSIZED_HTML)
def test_html_over_limit_without_useful_plain_part_is_failure(limit, plain):
    raw_mail = build_mail("Good news", OVERSIZED_HTML[limit], plain, sender=AGENT, cte="base64")
    assert limit in parse_mail(raw_mail).problem


def test_deeply_nested_offer_is_listed_or_reported(home):
    home.disable_ranking()
    html = "<div>" * 600 + OFFER
    mails = [build_mail("Good news", html, OFFER, sender=AGENT), build_mail("More news", html, sender=AGENT)]
    home.assert_fails("process_emails", "--import", home.write_mails(*mails), expected_message="nested deeper")
    page = home.generate_report()
    assert "Offer" in get_text(page.select_one("#needs"))
    assert "nested deeper" in get_text(page.header)


@pytest.mark.parametrize("subject", ["Fwd: Your application", "Look at this"])
def test_attached_rejection_gives_no_rejection(subject):
    forward = build_reply(subject, "See what they sent me.", sender="sam@friend.example")
    event = parse_mail(attach_mail(forward, build_reply("Your application", REJECTION))).event
    assert not event or event.kind != "rejected"
