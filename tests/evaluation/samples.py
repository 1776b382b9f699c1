"""Locate sample files."""

from tests.evaluation.results import SampleError


def list_mail_paths(directories):
    """Return the sorted paths of the .eml files under `directories`. Raise SampleError if a directory has none."""
    paths = []
    for directory in directories:
        directory_paths = list(directory.rglob("*.eml"))
        if not directory_paths:
            raise SampleError(f"{directory} contains no .eml file.")
        paths += directory_paths
    return sorted(paths)
