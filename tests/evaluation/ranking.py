"""Evaluate the ranking through the commands, with the embedding model and no language model.

A sample directory has one of two formats:

- Adverts: adverts.json lists jobs, each with `title`, `company`, `description` and `field`, and each FIELD.txt is a CV.
- Titles: each line of titles.tsv and queries.tsv has an id and a title, and each line of relevant.tsv has a query id
  and a title id. Each query becomes a CV of a name and that title, and each title a job with no description.
"""

import json
from collections import defaultdict
from contextlib import contextmanager
from statistics import fmean
from typing import NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

from gdata import gdata
from popit.ranking import model_files
from popit.ranking.model_files import ModelUnavailableError
from tests.evaluation.results import Evaluation, Metric, SampleError
from tests.support.home import JOBS_STORE, create_offline_home
from tests.support.mails import build_digest, build_job, compute_past_time

TOP_COUNT = 10
MARKED_COUNT = 20
TITLE_FORMAT_FILES = ("titles.tsv", "queries.tsv", "relevant.tsv")


class QueryPrecision(NamedTuple):
    """Average precisions for one query. A value is None if its ranking has no relevant job."""

    all_jobs: float | None
    before_marks: float | None  # Of the jobs below the top MARKED_COUNT.
    after_marks: float | None  # Of the same jobs, once the top MARKED_COUNT are starred or dismissed by their labels.


@contextmanager
def create_home():
    """Yield a temporary Home that has the embedding model and sends no scoring request."""
    try:
        model_files.fetch_model_files()
    except ModelUnavailableError as error:
        raise SystemExit(
            f"The ranking evaluation needs {model_files.MODEL_NAME} from huggingface.co: {error}"
        ) from error
    with create_offline_home() as home:
        home.environment["HF_HUB_CACHE"] = HF_HUB_CACHE
        yield home


def rank_jobs(home):
    """Rank the stored jobs against the home's CV, and return the API's jobs, best first."""
    home.run("newparser_jobserve")
    return home.query_api("--min-score", "0")["jobs"]


def _import_adverts(home, adverts):
    jobs = [
        build_job(
            index, job_title=advert["title"], company=advert["company"], description=advert["description"], salary=None
        )
        for index, advert in enumerate(adverts)
    ]
    home.import_mails(build_digest(jobs))


def _are_estimates_calibrated(estimates):
    """Return True if `estimates` descend from at least 8 to at most 2."""
    return estimates == sorted(estimates, reverse=True) and estimates[0] >= 8 and estimates[-1] <= 2


def _evaluate_adverts(directories):
    """Count the jobs in each CV's top TOP_COUNT that are in its field, and the CVs whose estimates are calibrated."""
    outcomes, calibration_outcomes, errors = [], [], []
    for directory in directories:
        adverts = json.loads((directory / "adverts.json").read_text())
        field_by_title = {advert["title"]: advert["field"] for advert in adverts}
        with create_home() as home:
            _import_adverts(home, adverts)
            for cv_path in sorted(directory.glob("*.txt")):
                (home / "cv.txt").write_bytes(cv_path.read_bytes())
                jobs = rank_jobs(home)
                calibration_outcomes.append(_are_estimates_calibrated([job["rank_score"] for job in jobs]))
                for rank, job in enumerate(jobs[:TOP_COUNT], 1):
                    title = job["job_title"]
                    is_in_field = field_by_title[title] == cv_path.stem
                    outcomes.append(is_in_field)
                    if not is_in_field:
                        errors.append(f"{cv_path.name}: rank {rank} is {title!r}, in field {field_by_title[title]}")
    metrics = [
        Metric("top_ten_in_field", sum(outcomes), len(outcomes)),
        Metric("cvs_with_calibrated_estimates", sum(calibration_outcomes), len(calibration_outcomes)),
    ]
    return Evaluation(metrics, errors)


def compute_average_precision(ranked_ids, relevant_ids):
    """Return the mean of the precision at each relevant id in `ranked_ids`, or None if there is none."""
    ranks = [rank for rank, job_id in enumerate(ranked_ids, 1) if job_id in relevant_ids]
    return fmean(hit_count / rank for hit_count, rank in enumerate(ranks, 1)) if ranks else None


def _read_tsv(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def store_adverts(home, adverts_by_id):
    """Write a record with each advert's fields to the jobs store, as another program would."""
    date = compute_past_time(hours=1).isoformat()
    with gdata(home / JOBS_STORE) as jobs:
        for job_id, advert in adverts_by_id.items():
            jobs[job_id] = {"date": date, "job_type": "alert", "parsed_job": advert}


def _rank_job_ids(home):
    return [job["message_id"] for job in rank_jobs(home)]


def _measure_precision(home, ranked_ids, relevant_ids):
    """Mark the top MARKED_COUNT of `ranked_ids` by their labels, rank again, and clear the marks."""
    marked_ids = set(ranked_ids[:MARKED_COUNT])
    for action, job_ids in (("star", marked_ids & relevant_ids), ("dismiss", marked_ids - relevant_ids)):
        if job_ids:
            home.run("popit3", "mark", action, "--", *sorted(job_ids))
    reranked_ids = [job_id for job_id in _rank_job_ids(home) if job_id not in marked_ids]
    home.run("popit3", "mark", "clear", "--", *sorted(marked_ids))
    return QueryPrecision(
        all_jobs=compute_average_precision(ranked_ids, relevant_ids),
        before_marks=compute_average_precision(ranked_ids[MARKED_COUNT:], relevant_ids),
        after_marks=compute_average_precision(reranked_ids, relevant_ids),
    )


def _evaluate_titles(directories):
    """Compute each mean average precision that is defined for at least one query.

    An error is an irrelevant title in a query's top TOP_COUNT, at a rank that a relevant title could have filled.
    """
    precisions, errors = [], []
    for directory in directories:
        title_by_id = dict(_read_tsv(directory / "titles.tsv"))
        relevant_ids_by_query = defaultdict(set)
        for query_id, job_id in _read_tsv(directory / "relevant.tsv"):
            relevant_ids_by_query[query_id].add(job_id)
        with create_home() as home:
            store_adverts(home, {job_id: {"job_title": title} for job_id, title in title_by_id.items()})
            for query_id, query in _read_tsv(directory / "queries.tsv"):
                (home / "cv.txt").write_text(f"Jordan Taylor\n{query}\n")
                ranked_ids, relevant_ids = _rank_job_ids(home), relevant_ids_by_query[query_id]
                precisions.append(_measure_precision(home, ranked_ids, relevant_ids))
                for rank, job_id in enumerate(ranked_ids[: min(TOP_COUNT, len(relevant_ids))], 1):
                    if job_id not in relevant_ids:
                        errors.append(f"{query}: rank {rank} is {title_by_id[job_id]!r}, which is not relevant")
    metrics = [Metric("query_count", len(precisions))]
    for field in QueryPrecision._fields:
        values = [getattr(precision, field) for precision in precisions]
        if defined_values := [value for value in values if value is not None]:
            metrics.append(Metric(f"mean_average_precision_{field}", fmean(defined_values)))
    return Evaluation(metrics, errors)


def evaluate_samples(directories):
    """Score `directories`, pooling those that have the same format."""
    advert_directories, title_directories = [], []
    for directory in directories:
        if all((directory / name).exists() for name in TITLE_FORMAT_FILES):
            title_directories.append(directory)
        elif (directory / "adverts.json").exists() and any(directory.glob("*.txt")):
            advert_directories.append(directory)
        else:
            raise SampleError(f"{directory} needs adverts.json and FIELD.txt, or {', '.join(TITLE_FORMAT_FILES)}.")
    metrics, errors = [], []
    for evaluate, format_directories in (
        (_evaluate_adverts, advert_directories),
        (_evaluate_titles, title_directories),
    ):
        if format_directories:
            evaluation = evaluate(format_directories)
            metrics += evaluation.metrics
            errors += evaluation.errors
    return Evaluation(metrics, errors)
