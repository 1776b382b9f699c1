"""`popit3 add`, which imports an advert from a file or from stdin."""

import subprocess

import pytest

from tests.support.home import get_job_titles
from tests.support.mails import generate_description


def test_advert_added_from_file_and_stdin_is_one_job_scored_once(home, model_server):
    advert = f"Senior Data Engineer\nCompany: Acme\nLeeds\n£600 per day\n\n{generate_description(1)} fit-8\n"
    (home / "advert.txt").write_text(advert, encoding="utf-16")
    assert "Senior Data Engineer, 8/10" in home.run("popit3", "add", "advert.txt").stdout

    stdout, _ = home.start("popit3", "add", "-", stdin=subprocess.PIPE).communicate(advert)
    assert "Senior Data Engineer" in stdout

    home.run("process_emails", "--reprocess")
    (job,) = home.query_api()["jobs"]
    assert job["company"] == "Acme"
    assert job["location"] == "Leeds"
    assert job["source"] == "added"
    assert len(model_server.requests) == 1
    assert get_job_titles(home.read_page()) == ["Senior Data Engineer"]


@pytest.mark.parametrize("file_name", ["advert.txt", "-"], ids=["file", "stdin"])
def test_windows_1252_advert_has_its_euro_day_rate(home, file_name):
    home.disable_ranking()
    advert = f"Senior Data Engineer\r\nDublin\r\n€550 – €600 per day\r\n\r\n{generate_description(1)}\r\n"
    (home / "advert.txt").write_bytes(advert.encode("cp1252"))
    with (home / "advert.txt").open("rb") as stream:
        home.run("popit3", "add", file_name, stdin=stream)
    pay = home.read_jobs()["Senior Data Engineer"]["parsed_job"]["pay"]
    assert pay == {"min": 550, "max": 600, "currency": "EUR", "period": "day"}


def test_norwegian_monthly_salary_is_monthly(home):
    home.disable_ranking()
    (home / "advert.txt").write_text("Senior Data Engineer\nOslo, Norway\n48 000 kr pr. måned\n")
    home.run("popit3", "add", "advert.txt")
    pay = home.read_jobs()["Senior Data Engineer"]["parsed_job"]["pay"]
    assert pay == {"min": 48000, "max": 48000, "currency": "NOK", "period": "month"}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param(b" \n", "no text", id="blank"),
        pytest.param(b"%PDF-1.4", "neither plain text", id="pdf"),
        pytest.param(b"a " * 1_100_000, "limit of 2 MB", id="oversized"),
    ],
)
def test_invalid_advert_file_is_rejected_and_not_stored(home, content, expected_message):
    (home / "advert").write_bytes(content)
    home.assert_fails("popit3", "add", "advert", expected_message=expected_message, status=2)
    assert not home.read_raw_mails()
