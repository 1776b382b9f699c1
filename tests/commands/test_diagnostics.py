"""Messages that explain why a command has no result."""

import json

import pytest

from tests.support.mails import build_alert, build_job


def test_api_warns_when_min_score_hides_every_job(home):
    home.import_mails(build_alert(build_job(model_score=2)))
    result = home.run("job_api")
    assert json.loads(result.stdout)["jobs"] == []
    assert "--min-score 5 hides 1 job" in result.stderr


@pytest.mark.parametrize("script", ["popit3", "job_api"])
def test_unsupported_platform_is_reported_in_one_line(home, script):
    home.assert_fails(
        "-c",
        f"import argparse; sys.platform = 'darwin'; sys.modules['fcntl'] = None; import {script}",
        expected_message="only on Linux",
        status=2,
    )
