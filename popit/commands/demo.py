"""`popit3 demo`: run the pipeline in a new directory, on a fictional CV and mailbox dated relative to today."""

import tempfile
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from pathlib import Path
from typing import Any, NamedTuple

from popit import pipeline
from popit.commands import requirement_prompts
from popit.context import open_locked_run, run_raw_store_recovery
from popit.errors import SettingsError
from popit.output import render, site
from popit.requirements import RequirementSettings
from popit.settings import Publish, Scoring, Settings

_UNCLASSIFIED_MAIL_AGE_HOURS = 30
_BOOKING_MAIL_AGE_HOURS = 4
_REQUIREMENTS = RequirementSettings(
    locations=["London"], max_distance="40 miles", min_pay=["500/day", "80000/year"], ir35="outside", clearance="none"
)


class _DemoMail(NamedTuple):
    """The variable parts of a fictional mail."""

    sender: str
    subject: str
    age_hours: float
    html: str
    calendar: str | None = None


def _build_job_mails(samples: dict[str, Any], macros: Any, now: datetime) -> Iterator[_DemoMail]:
    """Yield the demo's alerts, confirmations and personal mails, and one mail that can't be classified.

    `samples` is the parsed demo/mailbox.toml, and the Jinja `macros` render the bodies. Interviews are dated relative
    to `now`.
    """
    board = samples["board"]
    sender = board["sender"]
    for number, fields in enumerate(samples["job"], 1):
        inherited_fields = samples["job"][fields["duplicate_of"]] if "duplicate_of" in fields else {}
        job = inherited_fields | fields | {"id": f"{number:018X}"}
        yield _DemoMail(sender, board["alert_subject"].format_map(job), job["age_hours"], macros.render_alert(job))
        if "application_age_hours" in job:
            html = macros.render_confirmation(job)
            yield _DemoMail(sender, board["confirmation_subject"], job["application_age_hours"], html)
    html = "<p>Is your profile up to date?</p>"
    yield _DemoMail(sender, board["unclassified_subject"], _UNCLASSIFIED_MAIL_AGE_HOURS, html)
    for alert in samples["alert"]:
        yield _DemoMail(alert["sender"], alert["subject"], alert["age_hours"], macros.render_cards(alert["jobs"]))
    for message in samples["message"]:
        days_ahead = message.get("interview_in_days")
        calendar = macros.render_invitation(now + timedelta(days=days_ahead)) if days_ahead else None
        html = macros.render_paragraphs(message["text"])
        yield _DemoMail(message["sender"], message["subject"], message["age_hours"], html, calendar)


def _build_gym_mails(samples: dict[str, Any], macros: Any, now: datetime) -> Iterator[_DemoMail]:
    """Yield a mail for each of `samples["booking"]`, for a session that is its `days_ahead` after `now`.

    `samples` is the parsed demo/mailbox.toml, and the Jinja `macros` render the bodies.
    """
    gym = samples["gym"]
    for index, booking in enumerate(samples["booking"]):
        fields = dict(booking)
        day = now + timedelta(days=fields.pop("days_ahead"))
        previous_time = fields.pop("previous_time", None)
        details = {"Club": gym["club"], "Date": f"{day:%A %-d %B %Y}", **fields, "Booking ref": f"DL-DEMO-{index:04}"}
        html = macros.render_booking(details, previous_time)
        yield _DemoMail(gym["sender"], "Your booking", _BOOKING_MAIL_AGE_HOURS, html)


def _write_mailbox(directory: Path) -> None:
    """Create `directory`, and write each fictional mail to it as an .eml file."""
    samples = tomllib.loads((render.TEMPLATE_DIRECTORY / "demo/mailbox.toml").read_text(encoding="utf-8"))
    macros = render.get_environment().get_template("demo/bodies.html").module
    now = datetime.now(UTC)
    directory.mkdir(parents=True)
    demo_mails = [*_build_job_mails(samples, macros, now), *_build_gym_mails(samples, macros, now)]
    for index, demo_mail in enumerate(demo_mails):
        mail = EmailMessage()
        mail["From"] = demo_mail.sender
        mail["To"] = "demo@example.org"
        mail["Subject"] = demo_mail.subject
        mail["Date"] = now - timedelta(hours=demo_mail.age_hours)
        mail["Message-ID"] = f"<demo-{index}@example.org>"
        mail.set_content(str(demo_mail.html), subtype="html")
        if demo_mail.calendar:
            mail.add_alternative(str(demo_mail.calendar), subtype="calendar")
        (directory / f"{index:02}.eml").write_bytes(mail.as_bytes())


def _create_demo_settings(directory: Path) -> Settings:
    """Write the fictional CV to `directory`, and return settings that use only that directory and no model."""
    cv_path = directory / "cv.md"
    cv_path.write_bytes((render.TEMPLATE_DIRECTORY / "demo/cv.md").read_bytes())
    scoring = Scoring(cv=str(cv_path), daily_limit=0)
    return Settings(
        data_dir=str(directory),
        requirements=_REQUIREMENTS,
        scoring=scoring,
        publish=Publish(folder=str(directory / "site")),
    )


def run_demo(directory: Path | None) -> int:
    """Import a fictional mailbox, rank its jobs against a fictional CV, write the pages, and return the exit status.

    The mail, stores and pages are written to `directory`, or to a temporary one if that is None, and are kept. The
    pages' paths are printed. Raise SettingsError if `directory` exists and is not empty.
    """
    directory = directory.absolute() if directory else Path(tempfile.mkdtemp(prefix="popit3-demo-"))
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise SettingsError("The demo needs an empty directory", "Name a new one", directory)
    _write_mailbox(directory / "mailbox")
    settings = _create_demo_settings(directory)
    with open_locked_run(settings) as run:
        run_raw_store_recovery(run)
        pipeline.import_mail(run, [directory / "mailbox"])
        pipeline.run_local_stages(run)
    print("The mail and the CV are made up, and with no key the scores are estimates.")
    print(f"Requirements: {requirement_prompts.describe_requirements(settings)}")
    print(f"Timetable: {Path(settings.publish.folder, site.TIMETABLE_PATH)}")
    print(f"Report:    {Path(settings.publish.folder, site.REPORT_PATH)}")
    return run.report.exit_status
