"""Run the benchmark sections named in the arguments, or all of them, and print a Markdown table."""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks import commands, parsing, pipeline, report_page, sync
from tests.benchmarks.harness import BenchmarkContext
from tests.support import servers
from tests.support.fake_servers import FakeModelServer

# The keys are documented in docs/performance.md.
SECTIONS = {
    "sync": sync.run_pop3_sync_benchmark,
    "imap": sync.run_imap_sync_benchmark,
    "scoring": pipeline.run_scoring_concurrency_benchmark,
    "tier": pipeline.run_rate_limited_scoring_benchmark,
    "ranking": pipeline.run_embedding_benchmark,
    "year": pipeline.run_year_of_mail_benchmark,
    "reading": parsing.run_jobserve_parsing_benchmark,
    "boards": parsing.run_mixed_board_parsing_benchmark,
    "commands": commands.run_commands_benchmark,
    "hourly": report_page.run_hourly_run_benchmark,
    "page": report_page.run_report_page_benchmark,
}


def run_section(name):
    """Run the section called `name` with its own servers and temporary directory."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        directory.chmod(0o755)
        certificates = servers.Certificates(directory)
        with (
            servers.Dovecot(certificates) as dovecot,
            servers.Apache(certificates) as apache,
            FakeModelServer() as model,
        ):
            SECTIONS[name](BenchmarkContext(directory, dovecot, apache, model))


def main(section_names):
    if unknown_names := set(section_names) - SECTIONS.keys():
        sys.exit(f"Unknown section {unknown_names.pop()!r}. The sections are {', '.join(SECTIONS)}.")
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    for name in section_names or SECTIONS:
        run_section(name)


if __name__ == "__main__":
    main(sys.argv[1:])
