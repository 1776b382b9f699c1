"""Evaluate the verdicts on requirements, and the top ten jobs, through the commands and with no language model.

Each NAME.json is one job seeker, with `timezone`, `currency`, `requirements` (the settings' table), `cv` and `jobs`.
A job has `title`, `company`, `location`, `salary`, `employment_type`, `description`, `in_field` and `verdicts`.
"""

import json
from collections import defaultdict

from tests.evaluation.ranking import TOP_COUNT, create_home, rank_jobs, store_adverts
from tests.evaluation.results import Evaluation, Metric, SampleError

METRIC_NAMES = (
    "verdicts_correct",
    "too_far_found",
    "underpaid_found",
    "qualifying_jobs_ruled_out",
    "top_ten_breaking_a_requirement",
    "top_ten_in_field",
)
METRIC_NAME_BY_REQUIREMENT = {"location": "too_far_found", "pay": "underpaid_found"}
ADVERT_FIELD_BY_KEY = {"title": "job_title", "employment_type": "work_type"}


def _rank_seeker_jobs(seeker):
    """Return a (sample, API item) pair for each job of `seeker`, best first."""
    with create_home() as home:
        for name in ("timezone", "currency", "requirements"):
            home.set_settings(name, seeker[name])
        (home / "cv.txt").write_text(seeker["cv"])
        adverts = [{ADVERT_FIELD_BY_KEY.get(key, key): value for key, value in job.items()} for job in seeker["jobs"]]
        store_adverts(home, {str(index): advert for index, advert in enumerate(adverts)})
        return [(seeker["jobs"][int(item["message_id"])], item) for item in rank_jobs(home)]


def evaluate_samples(directories):
    """Score every seeker in `directories`. A job qualifies if none of its labels is "unmet"."""
    paths = [path for directory in directories for path in sorted(directory.glob("*.json"))]
    if not paths:
        raise SampleError(f"{', '.join(map(str, directories))} has no .json file.")
    outcomes, errors = defaultdict(list), []
    for path in paths:
        for rank, (job, item) in enumerate(_rank_seeker_jobs(json.loads(path.read_text())), 1):
            name = f"{path.stem}: {job['title']!r} ({job['location']}; {job['salary']}; {job['employment_type']})"
            for requirement, expected in job["verdicts"].items():
                actual = item["requirements"][requirement]
                outcomes["verdicts_correct"].append(actual == expected)
                if actual != expected:
                    errors.append(f"{name}: {requirement} is {actual}, expected {expected}")
                if expected == "unmet" and requirement in METRIC_NAME_BY_REQUIREMENT:
                    outcomes[METRIC_NAME_BY_REQUIREMENT[requirement]].append(actual == "unmet")
            is_qualifying = "unmet" not in job["verdicts"].values()
            if is_qualifying:
                outcomes["qualifying_jobs_ruled_out"].append("unmet" in item["requirements"].values())
            if rank <= TOP_COUNT:
                outcomes["top_ten_breaking_a_requirement"].append(not is_qualifying)
                outcomes["top_ten_in_field"].append(job["in_field"])
                if not (is_qualifying and job["in_field"]):
                    errors.append(f"{name}: has rank {rank}")
    return Evaluation([Metric(name, sum(outcomes[name]), len(outcomes[name])) for name in METRIC_NAMES], errors)
