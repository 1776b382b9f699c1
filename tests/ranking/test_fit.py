"""Ranking by CV similarity, and feedback from marks. The CVs and adverts in fields/ are synthetic and model-labelled."""

from pathlib import Path

import pytest

from popit.ranking import text_features
from tests.support import mails
from tests.support.home import get_job_rows, get_text
from tests.support.mails import build_alert, build_job, compute_past_time
from tests.support.shared_home import copy_home, create_shared_home

FIELDS_DIRECTORY = Path(__file__).with_name("fields")
VECTOR_STORE = ".popit3_vectors.gdbm"


def build_title_only_alert(*titles):
    """Return an alert with one job for each of `titles`, without descriptions."""
    jobs = [(title, f"Firm {number}", "Leeds", None) for number, title in enumerate(titles)]
    return mails.build_board_alert(jobs, sender="alerts@reed.co.uk")


def query_ranked_jobs(home, **options):
    return home.query_api("--min-score", "0", **options)["jobs"]


@pytest.fixture(scope="module")
def chemist_home(tmp_path_factory, model_cache):
    """Yield a home with a chemist's CV and estimates for three unrelated jobs."""
    with create_shared_home(tmp_path_factory) as home:
        home.environment["HF_HUB_CACHE"] = model_cache
        home.set_settings("scoring", daily_limit=0)
        (home / "cv.txt").write_text("Jordan Baker\nAnalytical Chemist\n")
        home.import_mails(build_title_only_alert("Pastry Chef", "Tax Accountant", "Baker"))
        yield home


@pytest.fixture(scope="module")
def unrelated_job_fits(chemist_home):
    return {job["job_title"]: job["fit"] for job in query_ranked_jobs(chemist_home)}


def test_unrelated_jobs_have_low_fit_even_without_better_jobs(unrelated_job_fits):
    assert max(unrelated_job_fits.values()) < 0.35


def test_new_job_and_corrupt_vector_store_leave_other_fits_unchanged(home, chemist_home, unrelated_job_fits):
    copy_home(chemist_home, home)
    (home / VECTOR_STORE).write_bytes(b"damaged")
    home.import_mails(build_title_only_alert("Laboratory Chemist"))
    best_job, *other_jobs = query_ranked_jobs(home)
    assert best_job["job_title"] == "Laboratory Chemist"
    assert best_job["score_reason"] == "Close to “Analytical Chemist” in your CV or roles."
    assert best_job["score"] >= 8
    assert {job["job_title"]: job["fit"] for job in other_jobs} == unrelated_job_fits

    home.set_settings("publish", seal=False)
    assert "Analytical" not in str(home.generate_report()), "the unencrypted report quotes the CV"


def test_run_without_new_jobs_does_not_import_embedding_libraries(home, chemist_home):
    code = """
import newparser_jobserve
newparser_jobserve.main([])
print({"numpy", "onnxruntime", "huggingface_hub"} & sys.modules.keys())"""
    assert copy_home(chemist_home, home).run_python(code) == "set()\n"


def test_lexical_similarity_is_used_until_embedding_model_is_available(home, model_cache):
    home.set_settings("scoring", daily_limit=0)
    (home / "cv.txt").write_text("Jordan Taylor\nStaff Nurse\n")
    assert home.import_mails(build_title_only_alert("Tester", "Nursing Associate", "Midwife")).stderr == ""
    assert query_ranked_jobs(home)[0]["job_title"] == "Nursing Associate"
    assert "shared words alone" in home.run("popit3", "status").stdout
    assert "shared words alone" in get_text(home.generate_report())

    home.environment["HF_HUB_CACHE"] = model_cache
    home.run("newparser_jobserve")
    assert query_ranked_jobs(home)[-1]["job_title"] == "Tester"
    assert "shared words" not in get_text(home.generate_report())


@pytest.mark.parametrize("home_fixture", ["home", "embedding_home"])
@pytest.mark.sampled(2)
def test_marks_reorder_similar_jobs_without_changing_scores(request, model_server, home_fixture):
    home = request.getfixturevalue(home_fixture)
    scores = {
        "Pastry Chef": 5,
        "Head Pastry Chef": 6,
        "Surveyor": 7,
        "Tax Accountant": 7,
        "Senior Tax Accountant": 8,
        "Pilot": 9,
    }
    jobs = [
        build_job(number, job_title=title, description=f"{title} wanted. " * 30 + f"fit-{score}")
        for number, (title, score) in enumerate(scores.items())
    ]
    home.import_mails(*map(build_alert, jobs))
    job_ids = {job["job_title"]: job["group"] for job in query_ranked_jobs(home)}
    home.run("popit3", "mark", "star", job_ids["Pastry Chef"])
    home.run("popit3", "mark", "dismiss", job_ids["Tax Accountant"])
    home.run("newparser_jobserve")
    unmarked_scores = {job["job_title"]: job["score"] for job in query_ranked_jobs(home) if not job["mark"]}
    ranked_titles = list(unmarked_scores)
    assert ranked_titles[0] == "Pilot"
    assert ranked_titles.index("Head Pastry Chef") < ranked_titles.index("Surveyor")
    assert unmarked_scores.items() <= scores.items()
    assert len(model_server.requests) == 6
    rows = get_job_rows(home.generate_report())
    summaries = {get_text(row.select_one(".job a")): get_text(row.details) for row in rows}
    assert "For being like “Pastry Chef”, which you starred" in summaries["Head Pastry Chef"]
    assert "For being like “Tax Accountant”, which you dismissed" in summaries["Senior Tax Accountant"]

    # An unencrypted report is ordered by score alone, so that it doesn't reveal the marks.
    home.set_settings("publish", seal=False)
    public_rows = get_job_rows(home.generate_report())
    assert [int(get_text(row.select_one(".badge"))) for row in public_rows] == [9, 8, 7, 7, 6, 5]

    # The feedback still applies after the marked jobs expire.
    home.generate_report(days_ahead=20)
    later_alert = build_alert(build_job(9, job_title="Pastry Chef (Days)"), date=compute_past_time(-20))
    home.import_mails(later_alert, days_ahead=20)
    assert "starred" in query_ranked_jobs(home, days_ahead=20)[0]["moved"]
    status_output = home.run("popit3", "status").stdout
    assert "model's score put a starred job above a dismissed one in 0% of 1 pair" in status_output


@pytest.mark.parametrize("action", ["star", "applied"])
@pytest.mark.sampled(2)
def test_marking_a_job_does_not_change_its_own_rank_score(home, action):
    home.set_settings("scoring", daily_limit=0)
    home.import_mails(build_title_only_alert("Pastry Chef", "Head Pastry Chef"))
    job_ids = {job["job_title"]: job["group"] for job in query_ranked_jobs(home)}

    def mark_and_get_rank_score(mark_action, title):
        home.run("popit3", "mark", mark_action, job_ids[title])
        home.run("newparser_jobserve")
        return next(job["rank_score"] for job in query_ranked_jobs(home) if job["job_title"] == "Head Pastry Chef")

    raised_score = mark_and_get_rank_score("star", "Pastry Chef")
    assert raised_score > 5
    assert mark_and_get_rank_score(action, "Head Pastry Chef") == raised_score


def test_role_in_settings_outranks_the_career_in_the_cv_at_any_level(embedding_home):
    embedding_home.set_settings("scoring", daily_limit=0)
    embedding_home.set_settings("requirements", roles=["Data Analyst"])
    (embedding_home / "cv.txt").write_text((FIELDS_DIRECTORY / "teacher.txt").read_text())
    embedding_home.import_mails(build_title_only_alert("Junior Data Analyst", "Primary Teacher"))
    first_job, second_job = query_ranked_jobs(embedding_home)
    assert first_job["job_title"] == "Junior Data Analyst"
    assert first_job["rank_score"] >= 9
    assert second_job["rank_score"] < 3


def test_job_with_highest_fit_is_scored_first(home):
    home.set_settings("scoring", daily_limit=1)
    (home / "cv.txt").write_text("Jordan Taylor\nWelder\n")
    alerts = [
        build_alert(build_job(number, job_title=title), date=compute_past_time(hours=number))
        for number, title in enumerate(["Baker", "Welder", "Cook"])
    ]
    home.import_mails(*alerts, status=1)
    assert home.read_scores() == {"Baker": None, "Welder": 7, "Cook": None}


@pytest.mark.parametrize(
    ("cv_text", "expected_role"),
    [
        ("Jane Baker\nAcupuncturist", "Acupuncturist"),
        ("# Mary Cook\n## Data Analyst", "Data Analyst"),
        ("John Smith\n[email] | [phone]\nQuality Assurance", "Quality Assurance"),
        ("JOHN SMITH - Chef", "Chef"),
        ("Software Engineer", "Software Engineer"),
        ("Curriculum Vitae\nAl Jones\nLeeds\nHerbalist", "Herbalist"),
    ],
)
def test_cv_role_excludes_candidate_name(cv_text, expected_role):
    assert text_features.extract_cv_features(cv_text) == ([expected_role], [], None)
