"""The job API through its three interfaces: the command line, HTTP and Python."""

import csv
import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
import yaml

from tests.support import mails
from tests.support.home import JOBS_STORE, build_system_python_command
from tests.support.mails import build_alert, build_job, compute_past_time
from tests.support.servers import require_program
from tests.support.shared_home import copy_home, create_shared_home

LEADING_JOB_FIELDS = [
    "message_id",
    "score",
    "reference",
    "job_title",
    "company",
    "age",
    "location",
    "salary",
    "date",
    "job_url",
    "score_reason",
]
ACCEPT_HEADERS = {
    "json": "*/*",
    "csv": "text/csv",
    "yaml": "text/yaml",
    "xml": "application/xml",
    "table": "text/plain",
}
LOCKED_STATUS_TEXTS = {
    "json": '"status": "locked"',
    "xml": "<status>locked<",
    "yaml": "status: locked",
    "csv": "\nlocked,",
}


class HttpResponse(NamedTuple):
    status: int
    headers: str  # In lower case.
    body: str


@contextmanager
def start_api_server(home, *flags, **options):
    """Run `job_api --serve`, and yield a function that requests a path with curl and returns an `HttpResponse`."""
    with home.start("job_api", "--serve", "--port", "0", *flags, **options) as server:
        base_url = server.stdout.readline().split()[1].removesuffix("/jobs")

        def send_request(path, *curl_arguments):
            command = [require_program("curl", "curl"), "-si", "--noproxy", "*", *curl_arguments, base_url + path]
            headers, _, body = subprocess.check_output(command).decode().partition("\r\n\r\n")
            return HttpResponse(int(headers.split()[1]), headers.lower(), body)

        try:
            yield send_request
        finally:
            server.terminate()


def get_job_numbers(response):
    """Return the number at the end of each job title in the decoded API `response`."""
    return [int(job["job_title"].split()[-1]) for job in response["jobs"]]


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    applied_job = build_job(2, model_score=9, location="Leeds")
    with create_shared_home(tmp_path_factory) as home:
        home.import_mails(
            build_alert(build_job(1, model_score=6)),
            build_alert(applied_job),
            build_alert(build_job(3, model_score=4)),
            build_alert(build_job(4, model_score=7), date=compute_past_time(9)),
            mails.build_confirmation(applied_job),
        )
        yield home


@pytest.fixture(scope="module")
def send_request(shared_home):
    with start_api_server(shared_home, "--allow-host", "Jobs.example") as send_request:
        yield send_request


@pytest.fixture(scope="module")
def default_response(shared_home):
    return shared_home.query_api()


@pytest.fixture(scope="module")
def cli_outputs(shared_home):
    """Return the stdout of `job_api --format NAME`, keyed by NAME."""
    return {name: shared_home.run("job_api", "--format", name).stdout for name in ACCEPT_HEADERS}


@pytest.fixture(scope="module")
def python_results(shared_home):
    """Return the results of the public functions of `job_api`, all called in one process."""
    code = f"""
import job_api, json
print(json.dumps({{
    "outputs": {{name: job_api.get_jobs_output(name) for name in {list(ACCEPT_HEADERS)}}},
    "default_data": job_api.get_jobs_data(),
    "min_score_100_data": job_api.get_jobs_data(min_score=100),
}}))"""
    return json.loads(shared_home.run_python(code))


def test_default_query_has_documented_fields(default_response):
    assert list(default_response) == ["status", "count", "jobs", "applications", "incomplete_alerts"]
    assert default_response["status"] == "ok"
    assert list(default_response["jobs"][0])[:11] == LEADING_JOB_FIELDS


def test_default_query_lists_recent_jobs_by_descending_score(default_response):
    assert default_response["count"] == 2
    assert get_job_numbers(default_response) == [2, 1]
    assert [job["applied"] for job in default_response["jobs"]] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "environment", "expected_numbers"),
    [
        pytest.param(["--days", "10", "--min-score", "7"], {}, [2, 4], id="flags"),
        pytest.param(
            ["--min-score", "7"],
            {"JOBSERVE_DAYS": "10", "JOBSERVE_MIN_SCORE": "0"},
            [2, 4],
            id="flag overrides environment",
        ),
        pytest.param(["--search", "LEEDS", "python"], {}, [2], id="search"),
        pytest.param(["--min-score", "11"], {}, [], id="min score above 10"),
    ],
)
def test_cli_filters_select_matching_jobs(shared_home, arguments, environment, expected_numbers):
    assert get_job_numbers(shared_home.query_api(*arguments, env=environment)) == expected_numbers


def test_show_flag_returns_description(shared_home, default_response):
    response = shared_home.query_api("--show", default_response["jobs"][1]["message_id"])
    assert response["jobs"][0]["description"] == build_job(1, model_score=6)["description"]


def test_applications_flag_returns_score_and_contact_details(shared_home):
    (application,) = shared_home.query_api("--applications")["applications"]
    assert application["score"] == 9
    assert application["telephone"] == "020 7946 0000"
    assert application["cv_file"] == "My CV (2).pdf"


def test_default_query_omits_telephone(default_response):
    assert "7946" not in json.dumps(default_response)


@pytest.mark.parametrize(
    ("arguments", "environment", "expected_message", "expected_status"),
    [
        pytest.param(["--show", "nothing"], {}, "No job has that id", 1, id="unknown id"),
        pytest.param(["--days", "-1"], {}, "--days", 2, id="negative days"),
        pytest.param([], {"JOBSERVE_DAYS": "soon"}, "JOBSERVE_DAYS", 2, id="non-numeric variable"),
    ],
)
def test_invalid_cli_input_fails_with_message(shared_home, arguments, environment, expected_message, expected_status):
    shared_home.assert_fails(
        "job_api", *arguments, env=environment, expected_message=expected_message, status=expected_status
    )


@pytest.mark.parametrize(("format_name", "accept_header"), ACCEPT_HEADERS.items())
def test_http_output_matches_cli_output(send_request, cli_outputs, format_name, accept_header):
    expected = cli_outputs[format_name]
    assert send_request(f"/jobs?format={format_name}").body.replace("\r", "") == expected
    assert send_request("/jobs", "-H", f"Accept: {accept_header}").body.replace("\r", "") == expected


@pytest.mark.parametrize("format_name", ACCEPT_HEADERS)
def test_get_jobs_output_matches_cli_output_without_bom(python_results, cli_outputs, format_name):
    output = python_results["outputs"][format_name].replace("\r\n", "\n")
    assert output == cli_outputs[format_name].lstrip("\ufeff")


def test_get_jobs_data_matches_cli_output(python_results, default_response):
    assert python_results["default_data"] == default_response


def test_get_jobs_data_with_min_score_above_ten_returns_no_jobs(python_results):
    assert python_results["min_score_100_data"]["count"] == 0


def test_yaml_output_decodes_to_json_response(cli_outputs, default_response):
    assert yaml.safe_load(cli_outputs["yaml"]) == default_response


def test_csv_output_has_bom_header_and_row_per_job(cli_outputs):
    assert cli_outputs["csv"].startswith("\ufeffscore,reference,job_title,company,age,location,salary,date,job_url")
    assert [row["salary"] for row in csv.DictReader(io.StringIO(cli_outputs["csv"]))] == ["£500 - £600 per day"] * 2


def test_xml_output_has_status_count_and_element_per_job(cli_outputs):
    assert "<response><status>ok</status><count>2</count><jobs>" in cli_outputs["xml"]
    score_elements = ElementTree.fromstring(cli_outputs["xml"]).findall("jobs/job/score")
    assert [element.text for element in score_elements] == ["9", "6"]


def test_table_output_starts_with_highest_score(cli_outputs):
    assert cli_outputs["table"].splitlines()[1].startswith("9      Python Developer 2")


def test_table_output_has_the_id_for_marking(cli_outputs):
    heading, first_row, *_ = cli_outputs["table"].splitlines()
    assert heading.split()[-2:] == ["ID", "MARK"]
    assert json.loads(cli_outputs["json"])["jobs"][0]["group"] in first_row


def test_http_query_parameters_filter_jobs(send_request):
    assert get_job_numbers(json.loads(send_request("/jobs?days=10&min_score=7&q=london").body)) == [4]


def test_http_applications_omit_telephone(send_request):
    response = send_request("/applications")
    assert response.status == 200
    assert json.loads(response.body)["count"] == 1
    assert "7946" not in response.body


@pytest.mark.parametrize(
    ("name", "value"), [("days", "x"), ("min_score", "-1"), ("format", "pdf"), ("db_path", "/etc")]
)
def test_invalid_http_parameter_returns_400_with_its_name(send_request, name, value):
    response = send_request(f"/jobs?{name}={value}")
    assert response.status == 400
    assert name in json.loads(response.body)["error"]


@pytest.mark.parametrize(("host", "expected_status"), [("jobs.example:80", 200), ("other.example", 400)])
def test_host_header_must_match_allow_host(send_request, host, expected_status):
    assert send_request("/jobs", "-H", f"Host: {host}").status == expected_status


def test_unknown_path_returns_404(send_request):
    assert send_request("/nothing").status == 404


def test_delete_method_returns_405(send_request):
    assert send_request("/jobs", "-X", "DELETE").status == 405


def test_server_flags_override_environment_and_parameters_override_flags(shared_home):
    environment = {"JOBSERVE_DAYS": "soon", "JOBSERVE_MIN_SCORE": "9"}
    with start_api_server(shared_home, "--days", "10", "--min-score", "0", env=environment) as send_request:
        assert get_job_numbers(json.loads(send_request("/jobs").body)) == [2, 4, 1, 3]
        assert get_job_numbers(json.loads(send_request("/jobs?days=7&min_score=5").body)) == [2, 1]


def test_health_reports_run_that_fails_after_server_starts(home, shared_home):
    copy_home(shared_home, home)
    with start_api_server(home) as send_request:
        home.run("popit3", status=2)
        health = json.loads(send_request("/health").body)
    assert health["status"] == "ok"
    assert health["api"] == "job_api"
    assert health["outcome"] == "failed"
    assert health["last_run"].startswith(f"{compute_past_time():%Y}")


def test_missing_store_returns_empty_list_and_creates_no_store(home):
    code = """
import job_api, werkzeug.test
print(werkzeug.test.Client(job_api.application).get("/jobs").text)"""
    expected = {"status": "ok", "count": 0, "jobs": [], "applications": [], "incomplete_alerts": []}
    assert json.loads(home.run_python(code)) == expected
    assert home.query_api() == expected
    assert not list(home.directory.glob(".*gdbm*"))


def test_store_locked_by_dbm_gnu_reports_locked_until_release(home, shared_home):
    copy_home(shared_home, home)
    lock_command = build_system_python_command("db = dbm.gnu.open(sys.argv[1], 'w'); print(flush=True); input()")
    with start_api_server(home, env={"JOBSERVE_REFRESH_TIMEOUT": "3"}) as send_request:
        with subprocess.Popen(
            [*lock_command, home / JOBS_STORE], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as locker:
            locker.stdout.readline()
            for format_name, expected_text in LOCKED_STATUS_TEXTS.items():
                response = send_request(f"/jobs?format={format_name}")
                assert response.status == 503
                assert "retry-after: 3" in response.headers
                assert expected_text in response.body
                assert "locked by another process" in response.body
            result = home.run("job_api", status=1)
            assert result.stdout == ""
            assert json.loads(result.stderr)["status"] == "locked"
            locker.communicate(b"\n")
        assert send_request("/jobs").status == 200


def test_hourly_run_succeeds_during_concurrent_api_requests(pop3_home):
    pop3_home.import_mails(mails.build_digest([build_job(number) for number in range(100)]))
    pop3_home.mailbox.add_mails(*(build_alert(build_job(number)) for number in range(100, 110)))
    with (
        start_api_server(pop3_home) as send_request,
        ThreadPoolExecutor(6) as pool,
        pop3_home.start("popit3") as hourly_run,
    ):

        def collect_statuses(_worker_index):
            return {send_request("/jobs").status for _ in range(500) if hourly_run.poll() is None}

        assert set().union(*pool.map(collect_statuses, range(6))) <= {200, 503}
        stdout, stderr = hourly_run.communicate()
        assert stdout == ""
        assert stderr == ""
        assert hourly_run.returncode == 0
    assert pop3_home.query_api()["count"] == 110
