"""Sentence embeddings of job titles, adverts and CV passages, with a cache on disk."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdata import GDataDamagedError
from popit.ranking.model_files import MODEL_NAME, ModelFiles, ModelUnavailableError
from popit.ranking.responsibilities import extract_responsibilities
from popit.store import database
from popit.store.models import Advert
from popit.system import cli
from popit.text.normalization import Purpose, normalize_title
from popit.text.vocabulary import RANKING_TERMS

logger = logging.getLogger(__name__)

DIMENSION_COUNT = 384
_MAX_TOKEN_COUNT = 128
_ONNX_SEVERITY_FATAL = 4
_MAX_THREAD_COUNT = 4
_MIN_NORM = 1e-9  # Avoids division by zero.

_EMBEDDING_VERSION = 1  # Increment this whenever the same title or advert would get a different vector.
_STORED_DTYPE = np.float16
# A stored vector is a unit vector or a mean of similar ones, so any other norm means that it is corrupt.
_MIN_STORED_NORM, _MAX_STORED_NORM = 0.3, 1.01
_MAX_CACHED_VECTOR_COUNT = 20_000  # About 16 MB. A larger cache is pruned to the vectors that the run has used.

# These templates are hashed into a cache key, so keep them byte-identical.
# Inside a sentence, a title's vector depends more on its occupation and less on its spelling.
_TITLE_TEMPLATES = ("I work as a {}", "Experience as a {} in the industry")

Vectors = NDArray[np.floating[Any]]


def normalize_vectors(vectors: Vectors) -> Vectors:
    """Return `vectors` scaled to unit length along the last axis."""
    unit_vectors: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _MIN_NORM)
    return unit_vectors


def _build_cache_key(*parts: str | None) -> str:
    """Return the cache key of the vector that `parts` identify.

    Keep the hashed text, and the `parts` that callers pass, byte-identical: a change invalidates every cached vector.
    """
    return blake2b(repr((_EMBEDDING_VERSION, MODEL_NAME, parts)).encode(errors="replace"), digest_size=12).hexdigest()


def _is_valid_vector(stored_vector: bytes) -> bool:
    """Return True if `stored_vector` has the right length, finite components and a norm that the model can produce."""
    if len(stored_vector) != DIMENSION_COUNT * _STORED_DTYPE().nbytes:
        return False
    vector = np.frombuffer(stored_vector, _STORED_DTYPE)
    if not np.isfinite(vector).all():
        return False
    return _MIN_STORED_NORM <= float(np.linalg.norm(vector.astype(np.float32))) <= _MAX_STORED_NORM


class Embedder:
    """Runs the embedding model with ONNX Runtime."""

    def __init__(self, files: ModelFiles) -> None:
        """Load the model from `files`, or raise ModelUnavailableError."""
        try:
            # Both are slow to import.
            import onnxruntime
            from tokenizers import Tokenizer

            onnxruntime.set_default_logger_severity(_ONNX_SEVERITY_FATAL)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # A thread for each text is faster than several threads for one text.
            options.enable_cpu_mem_arena = False  # The arena is no faster here, and keeps its memory after use.
            self._session = onnxruntime.InferenceSession(
                files.weights_path, options, providers=["CPUExecutionProvider"]
            )
            self._tokenizer = Tokenizer.from_file(files.tokenizer_path)
        except Exception as error:  # Neither library has an exception class for a corrupt file.
            raise ModelUnavailableError(str(error)) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKEN_COUNT)

    def embed_text(self, text: str) -> Vectors:
        """Return the mean-pooled unit vector of `text`, which is truncated to `_MAX_TOKEN_COUNT` tokens.

        Texts are not batched, because with a quantised model each text in a batch changes the others' vectors.
        """
        token_ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        token_vectors = self._session.run(None, inputs)[0][0]
        return normalize_vectors(token_vectors.mean(axis=0))

    def embed_in_templates(self, titles: Sequence[str]) -> Vectors:
        """Return one vector: the mean over all `_TITLE_TEMPLATES` filled with all `titles`. It is not normalised."""
        texts = [template.format(title) for template in _TITLE_TEMPLATES for title in titles]
        mean_vector: Vectors = np.mean([self.embed_text(text) for text in texts], axis=0)
        return mean_vector


class EmbeddingCache:
    """Provides unit vectors, one row for each input.

    A missing or corrupt vector is computed again, and only then is the model loaded. `save()` stores new vectors.
    """

    def __init__(self, path: Path, files: ModelFiles) -> None:
        """Cache vectors in the store at `path`, and compute them with the model in `files`. Neither is opened yet."""
        self._path, self._model_files = path, files
        self._used_keys: set[str] = set()
        self._unsaved_vectors: dict[str, bytes] = {}

    @cached_property
    def _embedder(self) -> Embedder:
        """The model, which is loaded on first access. That may raise ModelUnavailableError."""
        return Embedder(self._model_files)

    def _load_or_reset_store(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the valid stored vectors of `keys`. If the store is corrupt, delete its file and return {}."""
        try:
            stored_vectors = database.read_values(self._path, keys)
        except GDataDamagedError:
            self._path.unlink()
            return {}
        valid_vectors = {key: vector for key, vector in stored_vectors.items() if _is_valid_vector(vector)}
        if corrupt_keys := stored_vectors.keys() - valid_vectors.keys():
            logger.debug("Recomputing the corrupt cached vectors %.200r", corrupt_keys)
        return valid_vectors

    def _load_or_embed[T](
        self, keys: Sequence[str], sources: Sequence[T], embed: Callable[[Embedder, T], Vectors], noun: str
    ) -> Vectors:
        """Return a row for each of `keys`: its cached vector, or else `embed` of the matching item of `sources`.

        New vectors stay in memory until `save()`. All `keys` are recorded as used, which exempts them from pruning.
        `noun` names the `sources` in the progress bar. A corrupt store is deleted. Raise ModelUnavailableError if a
        vector is missing and the model can't be loaded.
        """
        self._used_keys.update(keys)
        vector_by_key = self._load_or_reset_store(set(keys)) | self._unsaved_vectors
        missing_sources = {key: source for key, source in zip(keys, sources, strict=True) if key not in vector_by_key}
        if missing_sources:
            with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)) as executor:
                vectors = executor.map(partial(embed, self._embedder), missing_sources.values())
                for key, vector in zip(cli.show_progress(missing_sources, f"Reading {noun}"), vectors, strict=True):
                    vector_by_key[key] = self._unsaved_vectors[key] = vector.astype(_STORED_DTYPE).tobytes()
        buffer = b"".join(vector_by_key[key] for key in keys)
        return np.frombuffer(buffer, _STORED_DTYPE).reshape(-1, DIMENSION_COUNT).astype(np.float32)

    def embed_titles(self, titles: Sequence[str]) -> Vectors:
        """Return a unit vector for each of the job titles `titles`, which are normalised for ranking first.

        The mean vector of the reference occupations is subtracted, to remove the component that every title has. An
        uncached title loads the model, which may raise ModelUnavailableError.
        """

        def embed_title(embedder: Embedder, title: str) -> Vectors:
            return embedder.embed_in_templates([normalize_title(title, Purpose.RANKING)])

        occupations = RANKING_TERMS.sections["reference occupation"]
        centre_key = _build_cache_key(*_TITLE_TEMPLATES, *occupations)
        centre = self._load_or_embed([centre_key], [occupations], Embedder.embed_in_templates, "occupations")
        keys = [_build_cache_key("title", title) for title in titles]
        return normalize_vectors(self._load_or_embed(keys, titles, embed_title, "job titles") - centre)

    def embed_passages(self, passages: Sequence[str]) -> Vectors:
        """Return a unit vector for each of the CV passages `passages`.

        An uncached passage loads the model, which may raise ModelUnavailableError.
        """
        keys = [_build_cache_key("passage", passage) for passage in passages]
        return self._load_or_embed(keys, passages, Embedder.embed_text, "your CV")

    def embed_adverts(self, adverts: Sequence[Advert]) -> Vectors:
        """Return a unit vector for the title and responsibilities of each of `adverts`.

        An uncached advert loads the model, which may raise ModelUnavailableError.
        """

        def embed_advert(embedder: Embedder, advert: Advert) -> Vectors:
            title = normalize_title(advert.job_title or "", Purpose.RANKING)
            return embedder.embed_text(f"{title}. {extract_responsibilities(advert)}")

        keys = [_build_cache_key("responsibilities", advert.job_title, advert.description) for advert in adverts]
        return self._load_or_embed(keys, adverts, embed_advert, "adverts")

    def save(self) -> None:
        """Store any new vectors, pruning an oversized store. If the write finds the store corrupt, replace it."""
        if not self._unsaved_vectors:
            return
        try:
            self._write_unsaved_vectors()
        except GDataDamagedError:
            self._path.unlink()
            self._write_unsaved_vectors()

    def _write_unsaved_vectors(self) -> None:
        """Write the vectors that this instance has computed to the store, creating it if necessary.

        If the store exceeds both `_MAX_CACHED_VECTOR_COUNT` and twice the number of keys that this instance has used,
        the vectors that it has not used are deleted first.
        """
        with database.open_store(self._path, "c") as store, store.transaction():
            if len(store) > max(_MAX_CACHED_VECTOR_COUNT, 2 * len(self._used_keys)):
                used_vectors = {key: vector for key in self._used_keys if (vector := store.get(key))}
                store.clear()
                store.update(used_vectors)
            store.update(self._unsaved_vectors)
