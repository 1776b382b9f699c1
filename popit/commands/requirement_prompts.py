"""The questions of `popit3 init` about the user's time zone, currency and requirements, with suggested answers."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zoneinfo import available_timezones

from popit.commands.settings_editor import SettingValue, roll_back_on_error, update_settings_file
from popit.errors import SettingsError
from popit.job_terms import Engagement, Seniority
from popit.parsing.cards import classification
from popit.ranking import text_features
from popit.ranking.profile import load_profile
from popit.requirements import RequirementError, resolve_location
from popit.settings import Settings, infer_currency, load_settings
from popit.system import cli
from popit.text import gazetteer

_CLEAR_ANSWER = "-"
_CONTACT_LINE_COUNT = 8  # A CV gives its author's town within this many lines.
_CONTACT_FIELD_SEPARATOR = re.compile(r"[|·•:\t]|  +| [-–—] ")
# A comma also occurs inside a location and inside a number, so it doesn't always separate answers.
_LIST_SEPARATORS = {"locations": r";", "min_pay": r";|,(?!\d)| or "}


def detect_timezone() -> str | None:
    """Return this machine's IANA time zone, or None if it is unknown or, as on most servers, UTC."""
    name = os.environ.get("TZ", "").lstrip(":") or str(Path("/etc/localtime").resolve())
    name = name.rpartition("zoneinfo/")[2]
    return name if name in available_timezones() and gazetteer.find_country_of_timezone(name) else None


def _find_town(cv_text: str, home_country: str | None) -> str:
    """Return the full name of the first town in lines 2 to 8 of `cv_text`, or "" if there is none.

    For example, "Hythe, Kent" gives "Hythe, Kent, United Kingdom". Blank lines are not counted. If several towns have
    the name, one in `home_country` is preferred, and a name that is still ambiguous is skipped.
    """
    lines = [line for line in cv_text.splitlines() if line.strip()][1:_CONTACT_LINE_COUNT]  # The first is the name.
    for field in _CONTACT_FIELD_SEPARATOR.split("|".join(lines)):
        parts = field.split(",")
        for start_index in range(len(parts)):  # A street may precede the town.
            with suppress(RequirementError):
                place = resolve_location(",".join(parts[start_index:]), home_country)
                if place.coordinates:
                    return gazetteer.format_full_name(place)
    return ""


def _suggest_answers(settings: Settings) -> dict[str, str]:
    """Return the answers that the CV suggests for "roles", "locations" and "min_seniority", or {} if no CV is set.

    An answer is "" if the CV suggests none. "min_seniority" is the CV's level, but at most senior. Raise PopitError if
    the CV's file is unreadable or has no usable text.
    """
    profile = load_profile(settings.scoring)
    if not profile:
        return {}
    cv = text_features.extract_cv_features(profile.cv)
    home_country = gazetteer.find_country_of_timezone(detect_timezone() or settings.timezone)
    return {
        "roles": next(filter(classification.is_job_title, cv.roles[:1]), "").partition(",")[0],
        "locations": _find_town(profile.unredacted_cv, home_country),
        "min_seniority": str(min(cv.seniority, Seniority.SENIOR)) if cv.seniority else "",
    }


def _ask_until_valid(section: str, key: str, question: str, default: str, parse: Callable[[str], SettingValue]) -> None:
    """Ask `question` until `parse` of the answer is a valid value of `key` in `section`, and save it.

    An empty answer takes `default`, and `_CLEAR_ANSWER` is parsed as "".
    """
    while True:
        answer = cli.prompt_text(question, default)
        try:
            with roll_back_on_error():
                update_settings_file(section, **{key: parse("" if answer == _CLEAR_ANSWER else answer)})
                load_settings()
            return
        except SettingsError as error:
            print(f"✗ {error.detail}")


def _ask_requirement(key: str, question: str, suggestions: dict[str, str]) -> None:
    """Ask `question` for `key` of `[requirements]`, and save it. The default is its value, or else its suggestion."""
    value = getattr(load_settings().requirements, key)
    if isinstance(value, str):
        _ask_until_valid("requirements", key, question, value or suggestions.get(key, ""), str)
        return

    def split_answer(answer: str) -> list[str]:
        return [item.strip() for item in re.split(_LIST_SEPARATORS.get(key, "[;,]"), answer) if item.strip()]

    _ask_until_valid("requirements", key, question, "; ".join(value) or suggestions.get(key, ""), split_answer)


def _ask_locale(*, has_new_location: bool) -> None:
    """Ask for the time zone and the currency, and save them.

    If `has_new_location`, the first location suggests the time zone and, unless `min_pay` is set, the currency.
    The machine's time zone is suggested if there is no location and the settings have the default one.
    """
    settings = load_settings()
    timezone, locations = settings.timezone, settings.parsed_requirements.locations
    if has_new_location:
        timezone = gazetteer.find_timezone(locations[0]) or timezone
    elif not locations and timezone == Settings().timezone:
        timezone = detect_timezone() or timezone
    _ask_until_valid("", "timezone", "Your time zone", timezone, str)
    settings = load_settings()
    currency = infer_currency(settings) if has_new_location and not settings.requirements.min_pay else settings.currency
    _ask_until_valid("", "currency", "The currency of your pay", currency, str)


def prompt_requirements(settings: Settings) -> bool:
    """Ask for each requirement, the time zone and the currency, and save the answers. Return True.

    The CV's suggestions are offered only if no requirement is set. IR35 is asked about only if it is already set, or if
    the currency is GBP and `engagements` lists contract.
    """
    suggestions = {} if has_requirements(settings) else _suggest_answers(settings)
    old_locations = settings.parsed_requirements.locations
    print(f"\nWhat will you accept? Enter takes the [suggestion] or skips, and {_CLEAR_ANSWER} clears an answer.")
    _ask_requirement("roles", "The roles you want, separated by commas", suggestions)
    _ask_requirement("min_seniority", "The lowest level (junior, mid, senior, lead or executive)", suggestions)
    _ask_requirement("locations", "Your town, or a region or country; separate several with ;", suggestions)
    requirements = load_settings().parsed_requirements
    if any(place.coordinates for place in requirements.locations):
        default_distance = "30 miles" if requirements.uses_miles else "50 km"
        _ask_requirement("max_distance", "How far you will travel", {"max_distance": default_distance})
    _ask_locale(has_new_location=requirements.locations[:1] not in ((), old_locations[:1]))
    _ask_requirement("min_pay", "The lowest pay, such as 60k/year, 550/day or 40/hour", {})
    _ask_requirement("workplaces", "Workplaces (remote, hybrid, on-site; Enter for any)", {})
    _ask_requirement("engagements", "Job types (contract, permanent; Enter for any)", {})
    requirements = load_settings().parsed_requirements
    if requirements.ir35 or (requirements.currency == "GBP" and Engagement.CONTRACT in requirements.engagements):
        _ask_requirement("ir35", "IR35 status (outside or inside; Enter for either)", {})
    _ask_requirement("clearance", "Your security clearance (none, or a level; Enter to allow every job)", {})
    needs_sponsorship = cli.prompt_confirmation("Do you need visa sponsorship?", default=requirements.needs_sponsorship)
    update_settings_file("requirements", needs_sponsorship=needs_sponsorship)
    return True


def has_requirements(settings: Settings) -> bool:
    """Return True if any key of `[requirements]` has a value."""
    return settings.requirements != Settings().requirements


def describe_requirements(settings: Settings) -> str:
    """Return the requirements and the time zone on one line, with each location as the gazetteer has resolved it."""
    table, requirements = settings.requirements, settings.parsed_requirements
    locations = " or ".join(map(gazetteer.format_full_name, requirements.locations))
    has_town = any(place.coordinates for place in requirements.locations)
    parts = (
        " or ".join(table.roles),
        table.min_seniority and f"{table.min_seniority} or above",
        f"within {table.max_distance or '30 miles'} of {locations}" if has_town else locations,
        " or ".join(
            f"{settings.currency} {amount:,.10g}/{period}" for period, amount in requirements.pay_floors.items()
        ),
        " or ".join(requirements.workplaces),
        " or ".join(requirements.engagements),
        requirements.ir35 and f"{requirements.ir35} IR35",
        table.clearance and f"clearance: {table.clearance}",
        "visa sponsorship" if table.needs_sponsorship else "",
    )
    return f"{'; '.join(filter(None, parts)) or 'none are set'}. Times are in {settings.timezone}."
