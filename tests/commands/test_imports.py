"""The commands that must start without importing the pipeline."""

import pytest

from tests.support.mails import build_alert, build_job


@pytest.mark.parametrize(
    ("script", "arguments"),
    [
        pytest.param("popit3", ["--fetch-only"], id="fetch-only"),
        pytest.param("process_emails", ["--export", "all.mbox"], id="export"),
        pytest.param("process_emails", ["--explain", "alert.eml"], id="explain"),
    ],
)
def test_command_does_not_import_pipeline(pop3_home, script, arguments):
    (pop3_home / "alert.eml").write_bytes(build_alert(build_job()))
    code = f"import {script}; print({script}.main({arguments!r}), 'popit.pipeline' in sys.modules)"
    assert pop3_home.run_python(code).splitlines()[-1] == "0 False"
