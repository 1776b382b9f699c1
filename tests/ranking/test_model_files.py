"""Recovery from corrupt vectors and model files, and the model's download from a fake hub."""

import random
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from gdata import gdata_raw
from popit.ranking import model_files
from popit.ranking.embeddings import DIMENSION_COUNT, EmbeddingCache
from popit.ranking.model_files import MODEL_REVISION, TOKENIZER_FILE, WEIGHTS_FILE
from popit.text.vocabulary import RANKING_TERMS
from tests.support.fake_servers import FakeHttpServer, FakeHubServer
from tests.support.mails import build_alert, build_job

MODEL_DIRECTORY_NAME = "models--Xenova--all-MiniLM-L6-v2"
DEFAULT_NETRC_ENTRY = "default login anyone password default-secret\n"
NAN_VECTOR = np.full(DIMENSION_COUNT, np.nan, np.float16).tobytes()
CORRUPT_VECTORS = [
    NAN_VECTOR,
    NAN_VECTOR[:-1],
    b"",
    bytes(len(NAN_VECTOR)),
    b"ab" * DIMENSION_COUNT,
    random.Random(1).randbytes(len(NAN_VECTOR)),
    np.full(DIMENSION_COUNT, np.inf, np.float16).tobytes(),
]


@pytest.fixture
def hub_server(home, model_cache):
    """A fake hub that `home` uses, with an empty cache and without HF_HUB_DISABLE_XET."""
    with FakeHubServer(model_files.fetch_model_files()) as server:
        home.environment |= {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "0"}
        home.set_settings("scoring", daily_limit=0)
        yield server


@pytest.fixture
def snapshot_directory(home, model_cache):
    """The pinned revision's directory in a copy of the model in the cache of `home`."""
    directory = home / "hub" / MODEL_DIRECTORY_NAME
    shutil.copytree(Path(model_cache, MODEL_DIRECTORY_NAME), directory, symlinks=True)
    return directory / "snapshots" / MODEL_REVISION


def fetch_files(home):
    """Fetch the model in a process of `home`, and return "ok" or the error message."""
    code = """
from popit.ranking import model_files
try:
    model_files.fetch_model_files()
    print("ok")
except model_files.ModelUnavailableError as error:
    print(error)"""
    return home.run_python(code).strip()


def overwrite_vectors(path, vector):
    with gdata_raw(path, "w") as store, store.transaction():
        store.update({key.decode(): vector for key, _ in list(store.scan())})


@pytest.mark.parametrize("corrupt_vector", CORRUPT_VECTORS, ids=range(len(CORRUPT_VECTORS)))
@pytest.mark.sampled(4)
def test_corrupt_vector_is_recomputed_and_stored(tmp_path, model_cache, monkeypatch, corrupt_vector):
    monkeypatch.setitem(RANKING_TERMS.sections, "reference occupation", ["nurse", "pilot"])  # For speed.
    path, files = tmp_path / "vectors", model_files.fetch_model_files()
    cache = EmbeddingCache(path, files)
    expected_vectors = cache.embed_titles(["Chef"])
    cache.save()
    overwrite_vectors(path, corrupt_vector)
    cache = EmbeddingCache(path, files)
    assert np.array_equal(cache.embed_titles(["Chef"]), expected_vectors)
    cache.save()
    cache_without_model = EmbeddingCache(path, model_files.ModelFiles("missing", "missing"))
    assert np.array_equal(cache_without_model.embed_titles(["Chef"]), expected_vectors)


def test_run_recovers_from_nan_vectors_and_corrupt_model_files(home, hub_server, snapshot_directory):
    home.import_mails(build_alert(build_job(1)))
    assert hub_server.requests == []

    overwrite_vectors(home / ".popit3_vectors.gdbm", NAN_VECTOR)
    (snapshot_directory / TOKENIZER_FILE.name).write_text('{"version": ')
    with (snapshot_directory / WEIGHTS_FILE.name).open("r+b") as stream:  # ONNX Runtime would still load this.
        stream.seek(WEIGHTS_FILE.byte_count // 2)
        stream.write(bytes(100))
    (home / ".netrc").touch(0o600)
    (home / ".netrc").write_text(DEFAULT_NETRC_ENTRY)
    assert home.import_mails(build_alert(build_job(2)), env={"HF_TOKEN": "hf_secret"}).stderr == ""
    assert hub_server.downloaded_names == [WEIGHTS_FILE.name, TOKENIZER_FILE.name]
    assert len({record["fit_for"] for record in home.read_jobs().values()}) == 1
    assert [request for request in hub_server.requests if "authorization" in request.headers] == []
    assert [request for request in hub_server.requests if "xet" in request.path] == []


@pytest.mark.parametrize("file", [WEIGHTS_FILE, TOKENIZER_FILE], ids=lambda file: file.name)
@pytest.mark.parametrize("fault", ["truncated", "empty", "missing blob", "oversized partial download"])
@pytest.mark.sampled(8)
def test_only_damaged_file_is_downloaded(home, hub_server, snapshot_directory, file, fault):
    blob_path = (snapshot_directory / file.name).resolve()
    content = blob_path.read_bytes()
    blob_path.unlink()
    if fault == "oversized partial download":
        blob_path.with_suffix(".incomplete").write_bytes(content + b"extra")
    elif fault != "missing blob":
        blob_path.write_bytes(content[:1000] if fault == "truncated" else b"")
    assert fetch_files(home) == "ok"
    assert hub_server.downloaded_names == [file.name]


def test_same_files_under_another_revision_are_not_downloaded(home, hub_server, snapshot_directory):
    snapshot_directory.rename(snapshot_directory.with_name("0" * 40))
    assert fetch_files(home) == "ok"
    assert hub_server.requests == []


def test_offline_mode_sends_no_request(home, hub_server):
    home.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in fetch_files(home)
    assert hub_server.requests == []


def test_download_with_wrong_checksum_is_rejected_and_repeated(home, hub_server):
    hub_server.fault = lambda request: (200, bytes(WEIGHTS_FILE.byte_count)) if "/blobs/" in request.path else None
    assert "wrong SHA-256" in fetch_files(home)
    hub_server.fault = lambda request: None
    assert fetch_files(home) == "ok"


@pytest.mark.parametrize("byte_interval_seconds", [0.1, 600], ids=["trickling", "stalled"])
@pytest.mark.sampled(2)
def test_slow_download_ends_at_deadline_and_next_run_resumes_it(home, hub_server, byte_interval_seconds):
    content = Path(model_files.fetch_model_files().weights_path).read_bytes()
    prefix_length, is_finished = 1 << 20, threading.Event()

    def iter_slow_body():
        yield content[:prefix_length]
        for index in range(prefix_length, len(content)):
            if is_finished.wait(byte_interval_seconds):
                return
            yield content[index : index + 1]

    hub_server.fault = lambda request: (
        (200, iter_slow_body(), {"Content-Length": len(content)}) if "/blobs/" in request.path else None
    )
    code = f"""
import huggingface_hub.file_download, process_emails
from popit.ranking import model_files
model_files._DOWNLOAD_TIMEOUT_SECONDS = 2
sys.exit(process_emails.main(["--import", {str(home.write_mails(build_alert(build_job())))!r}]))"""
    start_time = time.monotonic()
    home.run_python(code)
    is_finished.set()
    assert time.monotonic() - start_time < 60
    assert "shared words alone" in home.run("popit3", "status").stdout

    hub_server.fault = lambda request: None
    assert fetch_files(home) == "ok"
    assert f"bytes={prefix_length}-" in [request.headers.get("range") for request in hub_server.requests]


def test_default_netrc_entry_is_sent_by_no_http_client(outlook_home, model_server, sign_in_server, ntfy_server):
    with (outlook_home / ".netrc").open("a") as netrc:
        netrc.write(DEFAULT_NETRC_ENTRY)
    outlook_home.mailbox.add_mails(build_alert(build_job(model_score=9)))
    with FakeHttpServer() as webdav_server:
        outlook_home.set_settings("publish", url=f"{webdav_server.url}/dav/")
        outlook_home.run("popit3", status=None)
        outlook_home.run("popit3", "check", status=None)
    for server in (model_server, sign_in_server, ntfy_server, webdav_server):
        assert server.requests != []
        assert [request for request in server.requests if "Basic" in request.headers.get("authorization", "")] == []
