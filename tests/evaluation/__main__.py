"""Score every suite on the project's samples, and exit with status 1 if a metric is beyond its limit.

Given a suite, score the samples in each DIRECTORY with no limits, and list every error.
The suite's module in tests/evaluation/ describes the format of its samples.
"""

import argparse
import sys
import tomllib
from pathlib import Path

from tabulate import tabulate

from tests.evaluation import alerts, attention, ranking, replies, requirements
from tests.evaluation.results import SampleError
from tests.support.home import ROOT

FLOORS_PATH = Path(__file__).with_name("floors.toml")
SUITES = {
    "alerts": alerts,
    "replies": replies,
    "attention": attention,
    "ranking": ranking,
    "requirements": requirements,
}
SAMPLE_DIRECTORIES = {
    "alerts": ROOT / "tests/parsing/alerts",
    "replies": ROOT / "tests/parsing/replies",
    "attention": ROOT / "tests/parsing/short_mail",
    "ranking": ROOT / "tests/ranking/fields",
    "requirements": ROOT / "tests/ranking/seekers",
}


def compare_with_limit(value, limit):
    """Return the text of `limit`, which has a `floor` or a `ceiling`, and whether `value` satisfies it."""
    if "ceiling" in limit:
        return f"at most {limit['ceiling']}", value <= limit["ceiling"]
    return f"at least {limit['floor']}", value >= limit["floor"]


def check_floors(floors_path):
    """Print a table of the metrics of each suite in `floors_path`. Return True if all satisfy their limits."""
    rows, failed_suites = [], set()
    for suite, limits in tomllib.loads(floors_path.read_text()).items():
        metrics = SUITES[suite].evaluate_samples([SAMPLE_DIRECTORIES[suite]]).metrics
        metric_names = [metric.name for metric in metrics]
        if limits.keys() != set(metric_names):
            sys.exit(f"[{suite}] in {floors_path} must have exactly these keys: {', '.join(metric_names)}.")
        for metric in metrics:
            limit_text, is_satisfied = compare_with_limit(metric.value, limits[metric.name])
            rows.append((f"{suite}.{metric.name}", metric.format_value(), limit_text, "ok" if is_satisfied else "FAIL"))
            if not is_satisfied:
                failed_suites.add(suite)
    print(tabulate(rows, headers=("Metric", "Measured", "Floor or ceiling", "Result"), disable_numparse=True))
    for suite in sorted(failed_suites):
        print(f"A metric of {suite} is beyond its limit. `make score-{suite}` lists the errors.", file=sys.stderr)
    return not failed_suites


def print_evaluation(suite, directories):
    """Print every error of `suite` on the samples in `directories`, and then a table of its metrics."""
    evaluation = SUITES[suite].evaluate_samples(directories)
    if evaluation.errors:
        print(*evaluation.errors, sep="\n", end="\n\n")
    rows = [(f"{suite}.{metric.name}", metric.format_value()) for metric in evaluation.metrics]
    print(tabulate(rows, headers=("Metric", "Measured"), disable_numparse=True))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.evaluation", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--floors", type=Path, default=FLOORS_PATH, help="a TOML file of the suites to run, with limits")
    mode.add_argument("suite", nargs="?", choices=SUITES)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIRECTORY", help="default: the project's samples")
    arguments = parser.parse_args()
    try:
        if not arguments.suite:
            return 0 if check_floors(arguments.floors) else 1
        directories = [directory.expanduser() for directory in arguments.directories]
        print_evaluation(arguments.suite, directories or [SAMPLE_DIRECTORIES[arguments.suite]])
    except SampleError as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
