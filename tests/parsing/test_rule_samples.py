"""A sample for each pattern of the alert parser that no mail in `alerts/` depends on, and a check that none is idle."""

import importlib
import re
from pathlib import Path

import pytest

from popit.mail.message import PASTED_SENDER
from tests.parsing.board_mails import LINKEDIN_SENDER, render_linkedin_html
from tests.parsing.parsers import convert_to_json, parse_mail
from tests.support.mails import build_job, build_mail, render_card

PARSER_MODULES = (
    *("cards.classification", "cards.detection", "cards.employer", "cards.fields", "cards.fragments", "cards.layout"),
    *("alert_headers", "coverage", "free_text", "further_vacancy", "job_mail"),
)
BOARD_SENDER, PERSON_SENDER = "alerts@board.example", "Sam Poole <sam.poole@agency.example>"
NEVER_MATCHING_PATTERN = re.compile("(?!)()(?P<location>)")


def build_alert(*details, titles=("Baker", "Welder", "Tester"), subject="New jobs", heading="", footer=""):
    """Return an alert with a card for each of `titles`, in which each of the HTML `details` is a line."""
    lines = "".join(f'<p style="color: #{index}00">{detail}</p>' for index, detail in enumerate(details))
    cards = "".join(
        f'<div><h3><a href="https://board.example/{index}">{title}</a></h3>{lines}</div>'
        for index, title in enumerate(titles)
    )
    return build_mail(subject, f"<p>{heading}</p>{cards}<hr>{footer}", sender=BOARD_SENDER)


def build_text_mail(subject, text, sender=PERSON_SENDER, **headers):
    return build_mail(subject, plain=text, sender=sender, **headers)


# By name: a mail, and fields of its first job. None means that it has no job and is not an incomplete alert.
SAMPLES = {
    "gender marker": (
        build_alert("Acme", "Berlin", titles=("Lagerkraft (m/w/d)", "Aushilfe (m/w/d)")),
        {"job_title": "Lagerkraft (m/w/d)"},
    ),
    "rating line": (build_alert("4.2 out of 5 stars", "Acme", "Leeds"), {"company": "Acme"}),
    "rating after name": (build_alert("Acme 3.6", "Leeds"), {"company": "Acme"}),
    "rating after no-break space": (build_alert("Acme&nbsp;4", "Leeds"), {"company": "Acme"}),
    "range without currency": (
        build_alert("55,000 to 75,000 + Excellent Benefits", "Leeds"),
        {"company": None, "salary": "55,000 to 75,000 + Excellent Benefits"},
    ),
    "currency code": (build_alert("CHF 90,000", "Zurich"), {"company": None, "salary": "CHF 90,000"}),
    "range in several elements": (
        build_alert("Leeds", "<b>£30,000</b> - <b>£35,000</b>"),
        {"salary": "£30,000 - £35,000"},
    ),
    "company fact": (build_alert("Last raised $111M", "Acme", "Leeds"), {"company": "Acme", "salary": None}),
    "funding round": (build_alert("Series B", "Acme", "Leeds"), {"company": "Acme"}),
    "postcode": (build_alert("Acme", "Leeds LS1", "Day shift"), {"company": "Acme", "location": "Leeds LS1"}),
    "postcode after unknown town": (build_alert("Zorbury, 99999"), {"company": None, "location": "Zorbury, 99999"}),
    "company in location": (build_alert("Acme Ltd in Leeds"), {"company": "Acme Ltd", "location": "Leeds"}),
    "location after pay": (build_alert("£500/day - Leeds"), {"salary": "£500/day", "location": "Leeds"}),
    "distance": (build_alert("Acme", "Leeds (3 miles)"), {"location": "Leeds"}),
    "state in own element": (
        build_alert("<span>Acme</span><span>Austin</span><span> - </span><span>TX</span>"),
        {"company": "Acme", "location": "Austin - TX"},
    ),
    "truncated snippet": (
        build_alert("Acme", "Leeds", "join a small team that bakes bread for the whole of the city… Read more"),
        {"description": "join a small team that bakes bread for the whole of the city…"},
    ),
    "department": (
        build_alert("Bakery", "Leeds", heading="You joined the Acme Talent Community."),
        {"company": "Acme"},
    ),
    "company in a board's talent community": (
        build_alert("Crust Ltd", "Leeds", heading="You joined the Acme Talent Community."),
        {"company": "Crust Ltd"},
    ),
    "job term in link": (
        build_mail("Today", '<a href="https://a.example/job/1">Baker</a><p>Leeds</p>', sender="jobs@board.example"),
        {"job_title": "Baker"},
    ),
    "street address": (
        build_mail(
            "New jobs",
            '<h3><a href="https://a.example/">12 Baker Street</a></h3><p>Acme</p><p>Leeds</p>',
            sender=BOARD_SENDER,
        ),
        None,
    ),
    "article about an occupation": (
        build_alert("Read it today.", titles=("Interview questions for a Nurse", "A day in the life of a Baker")),
        None,
    ),
    "link to more results": (
        build_alert("Acme", "Leeds", subject="9 new jobs", footer='<a href="https://board.example/">See all jobs</a>'),
        {"job_title": "Baker"},
    ),
    "pay in subject": (
        build_text_mail("Data Engineer - Leeds - £500 - £600 per day", "My client needs one soon."),
        {"salary": "£500 - £600 per day"},
    ),
    "job word": (
        build_text_mail("Data Engineer, Leeds", "My client has a job in Leeds. Would you be interested?"),
        {"location": "Leeds"},
    ),
    "section heading in pasted advert": (
        build_text_mail("", "Data Engineer\nJob summary\nYou will build our pipelines.", sender=PASTED_SENDER),
        {"company": None},
    ),
    "further vacancy": (
        build_text_mail(
            "Your application for Data Analyst",
            "Thank you for applying. Unfortunately we have decided not to take your application further.\n"
            "I do have another role, for a Data Engineer in Leeds at £500 per day. Would you be interested?",
        ),
        {"job_title": "Data Engineer"},
    ),
    "receipt by subject": (build_mail("Finish applying", render_linkedin_html(), sender=LINKEDIN_SENDER), None),
    "receipt by template": (
        build_mail("Acme", render_linkedin_html(), sender=LINKEDIN_SENDER, X_LinkedIn_Template="email_saved_job"),
        None,
    ),
}
IMAGE_HTML = '<a href="https://a.example/1"><img src="https://a.example/a.png"></a>'
IMAGE_ONLY_ALERT = build_mail("30 new Python jobs", IMAGE_HTML, sender=LINKEDIN_SENDER)
PROSE_ALERT = build_mail(
    "Your job alert",
    '<p>Zeta Ltd in York is after a Cloud Architect, paying £90,000 a year. <a href="https://a.example/1">Look</a></p>'
    '<p>Over in Hull, Omega plc would like a Database Administrator on £55,000. <a href="https://a.example/2">Go</a></p>',
    sender=BOARD_SENDER,
)


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_gives_expected_fields_and_is_complete(name):
    raw_mail, expected_fields = SAMPLES[name]
    result = parse_mail(raw_mail)
    fields = {
        field: getattr(advert, field) for advert in result.adverts[:1] for field in expected_fields or ["job_title"]
    }
    assert fields == (expected_fields or {})
    assert result.incomplete_alert is None


def test_board_mail_that_announces_jobs_and_has_only_an_image_is_incomplete():
    assert [line.url for line in parse_mail(IMAGE_ONLY_ALERT).incomplete_alert.lines] == ["https://a.example/1"]


def test_jobs_written_as_sentences_are_reported_and_not_guessed():
    result = parse_mail(PROSE_ALERT)
    assert result.adverts == []
    assert [line.url for line in result.incomplete_alert.lines] == ["https://a.example/1", "https://a.example/2"]


CONTACT_ALERT = build_mail(
    "New jobs", render_card(build_job()).replace("jobserve.com", "board.example"), sender=BOARD_SENDER
)


def test_address_that_names_an_occupation_is_not_a_title():
    assert [advert.job_title for advert in parse_mail(CONTACT_ALERT).adverts] == ["Python Developer 1"]


def iter_results(raw_mails, modules):
    for module in modules:
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()
    return (convert_to_json((result.adverts, result.incomplete_alert)) for result in map(parse_mail, raw_mails))


def iter_ablations(module):
    """Yield a label, a name and a value for each way to disable one pattern of `module`."""
    for name, value in list(vars(module).items()):
        if isinstance(value, re.Pattern):
            yield name, name, NEVER_MATCHING_PATTERN
        elif isinstance(value, tuple) and value and isinstance(value[0], re.Pattern):
            for index in range(len(value)):
                yield f"{name}[{index}]", name, (*value[:index], NEVER_MATCHING_PATTERN, *value[index + 1 :])


@pytest.mark.soak_only
def test_disabling_any_pattern_changes_the_result_of_a_sample(monkeypatch):
    modules = [importlib.import_module(f"popit.parsing.{name}") for name in PARSER_MODULES]
    raw_mails = [IMAGE_ONLY_ALERT, PROSE_ALERT, CONTACT_ALERT, *(raw_mail for raw_mail, _ in SAMPLES.values())]
    raw_mails += map(Path.read_bytes, sorted(Path(__file__).with_name("alerts").rglob("*.eml")))
    expected_results, idle_patterns = list(iter_results(raw_mails, modules)), []
    for module in modules:
        for label, name, value in iter_ablations(module):
            with monkeypatch.context() as patch:
                patch.setattr(module, name, value)
                if all(map(list.__eq__, iter_results(raw_mails, modules), expected_results)):
                    idle_patterns.append(f"{module.__name__}.{label}")
    list(iter_results([], modules))  # Clears the results that were cached while a pattern was disabled.
    assert idle_patterns == []
