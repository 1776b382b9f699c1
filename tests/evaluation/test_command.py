"""The exit status and output of `python -m tests.evaluation`."""

import json
import subprocess
import sys
import tomllib

import pytest

from tests.evaluation.__main__ import FLOORS_PATH, SUITES, compare_with_limit
from tests.evaluation.ranking import compute_average_precision
from tests.support.home import ROOT
from tests.support.mails import build_board_alert


def run_evaluation(home_directory, *arguments):
    command = [sys.executable, "-m", "tests.evaluation", *arguments]
    environment = {"HOME": str(home_directory), "HF_HUB_OFFLINE": "1"}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("floor", "expected_status", "expected_failures"),
    [(1, 0, []), (100_000, 1, ["alerts.jobs_found"])],
    ids=["above_floor", "below_floor"],
)
def test_exit_status_is_1_only_if_a_metric_is_below_its_floor(tmp_path, floor, expected_status, expected_failures):
    floors_path = tmp_path / "floors.toml"
    floors_path.write_text(
        f"""
        [alerts]
        jobs_found.floor = {floor}
        fields_correct.floor = 1
        jobs_with_wrong_value.ceiling = 100_000
        jobs_invented.ceiling = 100_000
        incomplete_mails_reported.floor = 0
        complete_mails_reported.ceiling = 100_000
        withheld_jobs_reported.floor = 0
        """
    )
    result = run_evaluation(tmp_path, "--floors", floors_path)
    assert result.returncode == expected_status, result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines() if line.endswith("FAIL")] == expected_failures


@pytest.mark.parametrize(
    ("limit", "expected"),
    [({"floor": 5}, True), ({"floor": 6}, False), ({"ceiling": 5}, True), ({"ceiling": 4}, False)],
    ids=["at_floor", "below_floor", "at_ceiling", "above_ceiling"],
)
def test_limits_are_inclusive(limit, expected):
    _, is_satisfied = compare_with_limit(5, limit)
    assert is_satisfied == expected


def test_floors_file_covers_every_suite():
    assert tomllib.loads(FLOORS_PATH.read_text()).keys() == SUITES.keys()


def test_directory_argument_lists_each_error_and_applies_no_floor(tmp_path):
    jobs = [(title, "Acme Ltd", "Leeds", None) for title in ("Data Analyst", "Test Engineer", "Project Manager")]
    (tmp_path / "alert.eml").write_bytes(build_board_alert(jobs))
    labels = [
        {"title": "Data Analyst", "company": "Acme Ltd", "location": "Leeds", "extra_key": "ignored"},
        {"title": "Test Engineer", "company": "Acme Ltd", "location": "York"},
        {"title": "Welder"},
    ]
    (tmp_path / "alert.json").write_text(json.dumps(labels))
    result = run_evaluation(tmp_path, "alerts", tmp_path)
    assert result.returncode == 0, result.stderr
    assert [line for line in result.stdout.splitlines() if line.startswith("alert.eml")] == [
        "alert.eml: 'Test Engineer': location is 'Leeds', expected 'York'",
        "alert.eml: missed 'Welder'",
        "alert.eml: invented 'Project Manager'",
    ]


def test_directory_without_samples_is_a_usage_error(tmp_path):
    result = run_evaluation(tmp_path, "replies", tmp_path)
    assert result.returncode == 2
    assert f"{tmp_path} contains no .eml file" in result.stderr


def test_average_precision_is_the_mean_precision_at_each_relevant_rank():
    assert compute_average_precision(["a", "b", "c"], {"a", "c"}) == pytest.approx((1 / 1 + 2 / 3) / 2)
