"""The embedding model's files, in the standard Hugging Face cache. A missing or corrupt file is downloaded."""

import hashlib
import logging
import os
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from popit.errors import get_root_cause

logger = logging.getLogger(__name__)

MODEL_NAME = "Xenova/all-MiniLM-L6-v2"
MODEL_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

_SOCKET_TIMEOUT_SECONDS = 10
_DOWNLOAD_TIMEOUT_SECONDS = 60  # For all the files. The next run resumes a partial download.
_DOWNLOAD_CHUNK_BYTES = 64 * 1024  # With the library's 10 MB, a slow link would save nothing before the timeout.


class ModelUnavailableError(Exception):
    """The embedding model can't be downloaded or loaded."""


class ModelFiles(NamedTuple):
    """The local paths of the embedding model's files."""

    weights_path: str
    tokenizer_path: str


class PinnedFile(NamedTuple):
    """A file of the model at `MODEL_REVISION`."""

    name: str
    byte_count: int
    sha256: str
    etag: str  # The name of its blob in the cache.


_WEIGHTS_SHA256 = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
WEIGHTS_FILE = PinnedFile("onnx/model_quantized.onnx", 22_972_370, _WEIGHTS_SHA256, etag=_WEIGHTS_SHA256)
TOKENIZER_FILE = PinnedFile(
    "tokenizer.json",
    711_661,
    "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    etag="c17ed520ed8438736732a54957a69306b8822215",
)


def _get_cache_directory() -> Path:
    """Return the model's directory in the Hugging Face cache."""
    from huggingface_hub import constants  # Slow to import.

    return Path(constants.HF_HUB_CACHE) / f"models--{MODEL_NAME.replace('/', '--')}"


def _is_intact(path: Path, file: PinnedFile) -> bool:
    """Return True if `path` is readable and has the checksum of `file`."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
    except OSError:
        return False


def _find_cached_path(file: PinnedFile) -> Path | None:
    """Return the path of an intact copy of `file` in any cached revision, or None if there is none."""
    paths = _get_cache_directory().glob(f"snapshots/*/{file.name}")
    return next((path for path in paths if _is_intact(path, file)), None)


def _delete_corrupt_copies(file: PinnedFile) -> None:
    """Delete the copies of `file` at `MODEL_REVISION` that have the wrong checksum, and a full-size partial download.

    huggingface_hub would reuse them without verifying them.
    """
    directory = _get_cache_directory()
    for path in (directory / "snapshots" / MODEL_REVISION / file.name, directory / "blobs" / file.etag):
        if not _is_intact(path, file):
            path.unlink(missing_ok=True)
    partial_path = directory / "blobs" / f"{file.etag}.incomplete"
    if partial_path.exists() and partial_path.stat().st_size >= file.byte_count:
        partial_path.unlink()


def _download_file(file: PinnedFile) -> Path:
    """Download `file` into the cache without credentials, verify it, and return its path. It may block indefinitely.

    This reconfigures huggingface_hub, and deletes any corrupt copy first. Raise ModelUnavailableError if HF_HUB_OFFLINE
    is set or the checksum is wrong. The library's own errors propagate.
    """
    # These are slow to import.
    from huggingface_hub import configure_http_backend, constants, hf_hub_download

    from popit.system.http import AnonymousSession

    if constants.HF_HUB_OFFLINE:  # Only the library's own session enforces this.
        raise ModelUnavailableError(f"{file.name} is missing or corrupt, and HF_HUB_OFFLINE is set")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # cron would mail its warnings.
    configure_http_backend(lambda: AnonymousSession(_SOCKET_TIMEOUT_SECONDS))
    constants.DOWNLOAD_CHUNK_SIZE = _DOWNLOAD_CHUNK_BYTES
    _delete_corrupt_copies(file)
    path = Path(hf_hub_download(MODEL_NAME, file.name, revision=MODEL_REVISION, token=False))
    if not _is_intact(path, file):
        raise ModelUnavailableError(f"the downloaded {file.name} has the wrong SHA-256")
    return path


def _download_before_deadline(file: PinnedFile, deadline: float) -> Path:
    """Download `file` and return its path. Raise ModelUnavailableError on failure or at the monotonic time `deadline`.

    No socket timeout covers a trickling response, a DNS lookup or the cache's file lock, so the download runs in a
    daemon thread, which is abandoned at the deadline. An executor's thread would block the process's exit.
    """
    result: Future[Path] = Future()

    def run_download() -> None:
        try:
            result.set_result(_download_file(file))
        except Exception as error:  # huggingface_hub's exceptions have no common base class.
            result.set_exception(ModelUnavailableError(get_root_cause(error)))

    logger.debug("Downloading %s, because the cache has no copy with the pinned SHA-256", file.name)
    threading.Thread(target=run_download, daemon=True).start()
    try:
        return result.result(timeout=deadline - time.monotonic())
    except TimeoutError:
        raise ModelUnavailableError(f"the download exceeded its timeout of {_DOWNLOAD_TIMEOUT_SECONDS} s") from None


def fetch_model_files() -> ModelFiles:
    """Return the paths of the model's verified files, downloading them if necessary, or raise ModelUnavailableError.

    Downloads share a timeout of `_DOWNLOAD_TIMEOUT_SECONDS`. This sets two `HF_HUB_DISABLE_*` environment variables.
    """
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ["HF_HUB_DISABLE_XET"] = "1"  # hf_xet has its own HTTP client, which has no timeout.
    deadline = time.monotonic() + _DOWNLOAD_TIMEOUT_SECONDS
    paths = (
        _find_cached_path(file) or _download_before_deadline(file, deadline) for file in (WEIGHTS_FILE, TOKENIZER_FILE)
    )
    return ModelFiles(*map(str, paths))
