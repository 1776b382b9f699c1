"""Command-line options, and the fixtures for servers, home directories and the browser."""

import os
from collections import Counter

import pytest
from hypothesis import settings

from tests.support import servers
from tests.support.fake_servers import FakeHttpServer, FakeModelServer, FakeSignInServer
from tests.support.proxy import FaultProxy

pytest.register_assert_rewrite("tests.support.home")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run every case, and the long form of the fault tests")
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


def pytest_xdist_auto_num_workers():
    """Use one worker more than there are CPUs, because the tests spend a fifth of their time waiting on servers."""
    return os.process_cpu_count() + 1


def pytest_collection_modifyitems(config, items):
    """Without --soak, drop `soak_only` tests, and keep only every nth case of a test that is marked `sampled(n)`."""
    case_counts = Counter()

    def is_selected(item):
        if item.get_closest_marker("soak_only"):
            return False
        marker = item.get_closest_marker("sampled")
        case_index = case_counts[item.function]
        case_counts[item.function] += 1
        return not marker or case_index % marker.args[0] == 0

    if not config.getoption("--soak"):
        items[:] = filter(is_selected, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With --no-skips, report a skipped test as failed. An expected failure (xfail) is not a skip."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr}"
    return report


@pytest.fixture
def is_soak(request):
    return request.config.getoption("--soak")


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return servers.Certificates(tmp_path_factory.mktemp("certificates"))


def _create_server_fixture(server_class):
    @pytest.fixture(scope="session")
    def run_server(certificates):
        with server_class(certificates) as server:
            yield server

    return run_server


dovecot = _create_server_fixture(servers.Dovecot)
apache = _create_server_fixture(servers.Apache)
nginx = _create_server_fixture(servers.Nginx)


@pytest.fixture(params=["apache", "nginx"])
def webdav_server(request):
    """Each WebDAV server in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def model_server():
    with FakeModelServer() as server:
        yield server


@pytest.fixture
def sign_in_server(certificates):
    with FakeSignInServer(certificates.create_server_context()) as server:
        yield server


@pytest.fixture
def ntfy_server(home):
    """A fake push notification server, which `notify.url` in `home` points to."""
    with FakeHttpServer() as server:
        home.set_settings("notify", url=f"{server.url}/secret-topic")
        yield server


@pytest.fixture
def home(tmp_path, model_server):
    """A home directory with a CV and an API key, and no mailbox."""
    from tests.support.home import Home

    return Home(tmp_path / "home", model_server)


@pytest.fixture(scope="session")
def model_cache():
    """The path of the user's Hugging Face cache, with the embedding model downloaded. The commands run offline."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from popit.ranking import model_files
    from popit.ranking.model_files import ModelUnavailableError

    try:
        model_files.fetch_model_files()
    except ModelUnavailableError as error:
        pytest.skip(f"needs {model_files.MODEL_NAME} from huggingface.co: {error}")
    return HF_HUB_CACHE


@pytest.fixture
def embedding_home(home, model_cache):
    """`home` with the embedding model available."""
    home.environment["HF_HUB_CACHE"] = model_cache
    return home


@pytest.fixture
def pop3_home(home, dovecot):
    """`home` with a POP3 mailbox that uses password authentication."""
    home.use_mailbox(dovecot)
    return home


@pytest.fixture
def pop3_proxy(home, dovecot):
    """A POP3 proxy to Dovecot that records commands and can inject faults."""
    with FaultProxy(dovecot) as server:
        yield server


@pytest.fixture
def outlook_home(home, dovecot, sign_in_server, pop3_proxy):
    """`home` with a POP3 mailbox that accepts only two-step XOAUTH2 and has no PIPELINING capability."""
    home.use_mailbox(dovecot, sign_in_server)
    home.set_settings("mailbox", port=pop3_proxy.port)
    return home


@pytest.fixture
def imap_proxy(pop3_home, dovecot):
    """Switch `pop3_home` to IMAP, create a Trash folder, and yield the IMAP proxy that it connects through."""
    with FaultProxy(dovecot, imap=True) as server:
        pop3_home.use_imap(server.port)
        pop3_home.mailbox.add_mails(folder="Trash")
        yield server


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    path = servers.require_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=servers.CHROMIUM_FLAGS)


@pytest.fixture
def open_page(chromium):
    """A function that opens a URL in a phone-sized viewport. A script error or a CSP violation fails the test.

    Given a `tab`, it clicks that tab's link.
    """
    contexts, errors = [], []

    def record_console_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def open_url(url, width=360, tab=None, **options):
        viewport = {"width": width, "height": 640}
        context = chromium.new_context(viewport=viewport, ignore_https_errors=True, **options)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", record_console_error)
        page.goto(url)
        if options.get("java_script_enabled", True):
            page.wait_for_selector("body.ready, #locked:visible")
        if tab:
            page.click(f"#{tab}-tab")
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert errors == []
