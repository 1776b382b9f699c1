"""The DMARC verdict on direct and forwarded mail, in each provider's wording. The headers are made up."""

import pytest

from popit.mail.authentication import DmarcVerdict, get_dmarc_verdict
from popit.mail.message import Mail
from tests.parsing.parsers import parse_mail
from tests.support.mails import build_alert, build_job, build_reply, compute_past_time

RESULTS = "Authentication-Results: "
GMAIL_FAILURE = "dmarc=fail (p=NONE sp=NONE dis=NONE arc=pass) header.from=jobserve.com"
GMAIL_ARC = "arc=pass (i=1 spf=pass spfdomain=jobserve.com dkim=pass dmarc=pass fromdomain=jobserve.com)"
GMAIL_FORWARDED = f"{RESULTS}mx.google.com; {GMAIL_ARC}; spf=pass; {GMAIL_FAILURE}"
OUTLOOK_FAILURE = f"{RESULTS}spf=pass smtp.mailfrom=a.example; dmarc=fail action=none header.from=jobserve.com"
OUTLOOK_ARC = (
    "ARC-Authentication-Results: i=2; mx.microsoft.com 1; dmarc=fail;"
    " arc=pass (0 oda=1 ltdi=1 spf=[1,1,smtp.mailfrom=jobserve.com] dmarc=[1,1,header.from=apps.jobserve.com])"
)
ICLOUD_BIMI = f"{RESULTS}bimi.icloud.com; bimi=skipped"
HEADERS_BY_VERDICT = {
    DmarcVerdict.FORWARDED: {
        "Gmail": [GMAIL_FORWARDED],
        "Outlook": [OUTLOOK_ARC, OUTLOOK_FAILURE],
        "Outlook's composite result": [f"{OUTLOOK_FAILURE};compauth=pass reason=130"],
        "Fastmail": [f"{RESULTS}mx1.messagingengine.com; dmarc=fail policy.arc-aware-result=pass (p=reject)"],
        "iCloud": [ICLOUD_BIMI, f"{RESULTS}arc.icloud.com; {GMAIL_ARC}", f"{RESULTS}dmarc.icloud.com; dmarc=fail"],
    },
    DmarcVerdict.FAILED: {
        "iCloud": [ICLOUD_BIMI, f"{RESULTS}dmarc.icloud.com; dmarc=fail header.from=jobserve.com"],
        "pass for another domain": [GMAIL_FORWARDED.replace("fromdomain=jobserve.com", "fromdomain=other.example")],
        "earlier failure": [GMAIL_FORWARDED.replace("dmarc=pass", "dmarc=fail")],
        "broken chain": [GMAIL_FORWARDED.replace("arc=pass (i", "arc=fail (i")],
        "sender's header under the server's name": [f"{RESULTS}mx.google.com; {GMAIL_FAILURE}", GMAIL_FORWARDED],
        "sender's ARC header": [OUTLOOK_FAILURE, OUTLOOK_ARC],
        "quoted sender text": [f'{RESULTS}mx.google.com; spf=pass smtp.mailfrom="; {GMAIL_ARC};"@a; {GMAIL_FAILURE}'],
    },
    DmarcVerdict.NOT_FAILED: {
        "no header": [],
        "iCloud": [ICLOUD_BIMI, f"{RESULTS}dmarc.icloud.com; dmarc=pass", f"{RESULTS}dmarc.icloud.com; dmarc=fail"],
        "another server's failure": [ICLOUD_BIMI, f"{RESULTS}mx.other.example; dmarc=fail"],
    },
}


def prepend_headers(headers, raw_mail):
    return "".join(f"{header}\r\n" for header in headers).encode() + raw_mail


@pytest.mark.parametrize(
    ("headers", "expected_verdict"),
    [
        pytest.param(headers, verdict, id=f"{verdict.name}: {name}")
        for verdict, headers_by_name in HEADERS_BY_VERDICT.items()
        for name, headers in headers_by_name.items()
    ],
)
def test_verdict_follows_only_receiving_servers_headers(headers, expected_verdict):
    assert get_dmarc_verdict(Mail(prepend_headers(headers, build_alert(build_job())))) == expected_verdict


def test_reply_that_fails_dmarc_is_quarantined():
    reply = build_reply("Re: Baker", "We would like to invite you to an interview.")
    assert parse_mail(prepend_headers([OUTLOOK_FAILURE], reply)).kind == "set aside"


def test_forwarded_alert_is_listed_and_never_deleted(pop3_home):
    pop3_home.disable_ranking()
    recent_mail = prepend_headers([GMAIL_FORWARDED], build_alert(build_job(1)))
    expired_mail = prepend_headers([GMAIL_FORWARDED], build_alert(build_job(2), date=compute_past_time(20)))
    pop3_home.mailbox.add_mails(recent_mail, expired_mail, build_alert(build_job(3), date=compute_past_time(20)))
    pop3_home.run_hourly()
    pop3_home.run_hourly()
    assert list(pop3_home.read_jobs()) == ["Python Developer 1"]
    assert pop3_home.mailbox.read_mails() == [recent_mail, expired_mail]
