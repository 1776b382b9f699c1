"""Redaction of phone numbers, email addresses and links from text."""

import pytest

from popit.text.cleaning import redact_contact_details


@pytest.mark.parametrize(
    ("contact", "expected_placeholder"),
    [
        ("07700 900123", "[phone]"),
        ("+44 (0)20 7946 0000", "[phone]"),
        ("020-7946-0000", "[phone]"),
        ("(415) 555-0123", "[phone]"),
        ("a.b+c@example.co.uk", "[email]"),
        ("https://example.org/a?t=1", "[link]"),
        ("www.example.org", "[link]"),
        ("linkedin.com/in/someone", "[link]"),
    ],
)
def test_contact_is_replaced_with_placeholder(contact, expected_placeholder):
    assert redact_contact_details(f"Try {contact} today") == f"Try {expected_placeholder} today"


@pytest.mark.parametrize(
    "text", ["£450 - £500", "01.02.2020 - 03.04.2021", "JS-0123456789", "ASP.NET/C#", "2019-2023 2024"]
)
def test_pay_dates_references_and_skills_are_not_redacted(text):
    assert redact_contact_details(text) == text
