"""Decoding of a mail body's bytes to text."""

import pytest

from popit.errors import MailParseError
from popit.mail.message import Mail
from tests.support.mails import build_alert, build_job

TEXT = "Zürich – it’s £500 - £600"


def decode_body(raw_mail):
    return Mail(raw_mail).plain_text


@pytest.mark.parametrize(
    ("charset_label", "actual_encoding"),
    [
        *((label, "utf-8") for label in ("", "UTF8", "us-ascii", "unknown-8bit", "x-nonsense")),
        ("iso-8859-1", "cp1252"),
        ("latin1", "cp1252"),
        ("iso-8859-1", "utf-8-sig"),
        ("", "utf-16"),
        ("utf-16le", "utf-16-le"),
        ("utf-7", "utf-7"),
    ],
)
def test_body_is_decoded_with_correct_wrong_or_missing_charset_label(charset_label, actual_encoding):
    headers = f'Content-Type: text/plain; charset="{charset_label}"\n\n'.encode()
    assert decode_body(headers + TEXT.encode(actual_encoding)) == TEXT


@pytest.mark.parametrize("headers", [b"Subject: x\n\n", b"Content-Type: text/plain; charset=utf-8\n\n"])
def test_invalid_utf8_byte_becomes_one_replacement_character(headers):
    for byte in range(128, 256):
        assert decode_body(headers + TEXT.encode() + bytes([byte]) + TEXT.encode()) == f"{TEXT}\ufffd{TEXT}"


@pytest.mark.parametrize("charset_label", [b"base64", b"idna"])
def test_non_text_codec_as_charset_raises_error(charset_label):
    with pytest.raises(MailParseError, match="charset"):
        decode_body(b"Content-Type: text/plain; charset=%s\n\nHello" % charset_label)


def test_imported_alert_with_invalid_byte_keeps_pound_signs_in_salary(home):
    home.set_settings("scoring", daily_limit=0)
    home.import_mails(build_alert(build_job(), cte="8bit").replace(b"Hi Alex", b"Hi\xa0Alex"))
    assert home.read_jobs()["Python Developer 1"]["parsed_job"]["salary"] == "£500 - £600 per day"
