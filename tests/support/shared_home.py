"""Helpers for the tests of the published output, including homes that are built once for a test module."""

import copy
import shutil
from contextlib import contextmanager
from email.header import decode_header, make_header

from tests.support.fake_servers import FakeModelServer
from tests.support.home import Home


@contextmanager
def create_shared_home(tmp_path_factory):
    """Yield a `Home` with its own model server, for a module-scoped fixture. Tests modify only copies of it."""
    with FakeModelServer() as model:
        yield Home(tmp_path_factory.mktemp("shared") / "home", model)


def copy_home(source, destination):
    """Copy the files, settings and model server of the `Home` `source` to `destination`, and return `destination`."""
    # `.local` records the absolute paths of the stores in `source`.
    shutil.copytree(
        source.directory, destination.directory, ignore=shutil.ignore_patterns(".local"), dirs_exist_ok=True
    )
    destination.settings = copy.deepcopy(source.settings)
    destination.environment = source.environment | {"HOME": str(destination.directory)}
    destination.model = source.model
    return destination


def get_report_url(home):
    """Return the file URL of the local report."""
    return (home.site_directory / "JobAnalysis/index.html").as_uri()


def get_push_titles(ntfy):
    """Return the decoded Title header of each request to the `ntfy` server."""
    return [str(make_header(decode_header(request.headers["title"]))) for request in ntfy.requests]
