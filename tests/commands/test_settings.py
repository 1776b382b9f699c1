"""The settings file, the API key file and their environment overrides."""

import pytest

from popit import settings
from popit.errors import SettingsError
from tests.support.fake_servers import API_KEY, build_score_response
from tests.support.mails import build_alert, build_job

URL_WITH_PASSWORD_SETTING = b"[publish]\nurl = 'https://me:hunter2@127.0.0.1/'"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param(b"[scoring]\ndaily_limt = 5", "did you mean `scoring.daily_limit`", id="misspelt key"),
        pytest.param(b"job_days = 5", "did you mean `retention.job_days`", id="missing section"),
        pytest.param(b"[notify]\nulr = 'x'", "did you mean `notify.url`", id="misspelt short key"),
        pytest.param(b"[retention]\njob_days = 0", "retention.job_days", id="out of range"),
        pytest.param(b"[mailbox]\nport = 'pop'", "mailbox.port", id="wrong type"),
        pytest.param(b"timezone = 'Mars/Olympus'", "timezone", id="unknown time zone"),
        pytest.param(b"[[route]]\nhandler = 'jobs'", "needs `to` or `from`", id="route without address"),
        pytest.param(b"[[route]]\nto = 'a'\nhandler = 'job'", "route[0].handler", id="unknown handler"),
        pytest.param(b"[publish]\nurl = 'dav.example.org'", "publish.url", id="URL without scheme"),
        pytest.param(URL_WITH_PASSWORD_SETTING, "must not contain a login", id="URL with password"),
        pytest.param(b"[notify]\nurl = 'https://:hunter2@127.0.0.1/t'", "must not contain a login", id="password only"),
        pytest.param(b"data_dir = ~", "line 1", id="invalid TOML"),
        pytest.param("data_dir = '~'".encode("utf-16"), "UTF-8", id="UTF-16"),
    ],
)
def test_invalid_setting_raises_error_that_identifies_it(tmp_path, monkeypatch, content, expected_message):
    config_path = tmp_path / "config.toml"
    config_path.write_bytes(content)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("POPIT3_CONFIG", str(config_path))
    with pytest.raises(SettingsError) as exception_info:
        settings.load_settings()
    message = str(exception_info.value)
    assert expected_message in message
    assert len(message.splitlines()) == 1
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("timezone", "expected_currency"),
    [
        ("Asia/Kolkata", "INR"),
        ("Asia/Calcutta", "INR"),
        ("US/Eastern", "USD"),
        ("Europe/Oslo", "NOK"),  # It links to Europe/Berlin.
        ("EST", "GBP"),  # It links to America/Panama.
        ("Etc/UTC", "GBP"),
    ],
)
def test_default_currency_is_that_of_the_time_zones_country(timezone, expected_currency):
    assert settings.infer_currency(settings.Settings(timezone=timezone)) == expected_currency


def test_show_reports_invalid_setting_as_usage_error(home):
    home.config.write_bytes(URL_WITH_PASSWORD_SETTING)
    stderr = home.assert_fails("popit3", "--show", expected_message="must not contain a login", status=2)
    assert "hunter2" not in stderr


def test_settings_tolerate_bom_crlf_case_and_whitespace(home):
    home.config.write_text(
        '\ufeffTimeZone = "europe/paris"\r\n'
        '[Scoring]\r\n  CV = " Моё резюме.md "\r\nDaily_Limit = "20"\r\n'
        '[[ROUTE]]\r\nTo = "a@b"\r\nhandler = "Gym "\r\n'
    )
    stdout = home.run("popit3", "--show").stdout
    assert "Europe/Paris" in stdout
    assert f'"{home.config.parent}/Моё резюме.md"' in stdout
    assert "daily_limit = 20" in stdout
    assert '"gym"' in stdout


@pytest.mark.parametrize(
    "template",
    [
        pytest.param("\ufeff {}\r\n", id="BOM and CRLF"),
        pytest.param("# my key\nexport OPENAI_API_KEY='{}'\n", id="shell export"),
        pytest.param('"{}"', id="quoted"),
    ],
)
def test_api_key_is_read_from_common_file_formats(home, template):
    (home / ".openai").write_text(template.format(API_KEY))
    home.import_mails(build_alert(build_job()))
    assert home.read_scores() == {"Python Developer 1": 7}


def test_model_on_loopback_needs_no_api_key(home, model_server):
    (home / ".openai").unlink()
    model_server.fault = lambda request: build_score_response(8)
    home.import_mails(build_alert(build_job(1)))
    assert home.read_scores() == {"Python Developer 1": 8}


def test_environment_overrides_key_file_and_base_url(home, model_server):
    (home / ".openai").write_text("sk-wrong")
    home.set_settings("scoring", base_url="http://127.0.0.1:1/v1")
    home.import_mails(
        build_alert(build_job()), env={"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": f"{model_server.url}/v1"}
    )
    assert len(model_server.requests) == 1


def test_environment_chooses_the_billed_organization(home, model_server):
    home.import_mails(build_alert(build_job()), env={"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": ""})
    (request,) = model_server.requests
    assert request.headers["openai-organization"] == "org-1"
    assert "openai-project" not in request.headers


def test_empty_base_url_variable_is_ignored(home, model_server):
    (home / ".openai").write_text("sk-wrong")
    home.import_mails(build_alert(build_job()), env={"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": ""})
    assert len(model_server.requests) == 1


@pytest.mark.parametrize("flag", ["--dry-run", "--show", "--new-stores"])
def test_mode_flag_before_subcommand_is_refused(home, flag):
    home.assert_fails("popit3", flag, "mark", "star", "a1", expected_message="doesn't apply to `mark`", status=2)
