"""The fit stage: incremental update of each posting's fit to the CV and its feedback score from the user's marks."""

import logging
from typing import TYPE_CHECKING

from popit.context import RunContext
from popit.job_terms import Seniority
from popit.jobs.catalog import JobCatalog
from popit.jobs.models import Posting, compute_short_hash
from popit.jobs.rank import MAX_SCORE, compute_fit
from popit.ranking import feedback, model_files
from popit.ranking.feedback import TrainingExample
from popit.ranking.model_files import ModelUnavailableError
from popit.ranking.profile import Profile
from popit.store.schema import FeedbackState
from popit.system.memory import release_free_memory
from popit.text.seniority import parse_title_seniority

if TYPE_CHECKING:
    from popit.ranking.embeddings import EmbeddingCache
    from popit.ranking.text_features import CvSimilarity

logger = logging.getLogger(__name__)

_FIT_VERSION = 2  # Increment this whenever the same job and CV would get a different fit.
# These are hashed into each record's `fit_input_digest`, so keep them byte-identical.
_SEMANTIC_METHOD = "meaning"
_LEXICAL_METHOD = "words"

_FAR_BELOW_LEVEL_COUNT = 2
_MAX_EXCERPT_WORD_COUNT = 12
_STORED_DECIMAL_COUNT = 5


def _build_excerpt(text: str) -> str:
    """Return the first `_MAX_EXCERPT_WORD_COUNT` words of `text`, with an ellipsis if it has more."""
    words = text.split()
    ellipsis = "…" if len(words) > _MAX_EXCERPT_WORD_COUNT else ""
    return " ".join(words[:_MAX_EXCERPT_WORD_COUNT]) + ellipsis


def _is_far_below(title: str, cv_seniority: Seniority | None) -> bool:
    """Return True if the seniority of `title` is at least `_FAR_BELOW_LEVEL_COUNT` levels below `cv_seniority`.

    A `cv_seniority` above lead counts as lead. Return False if either level is unknown.
    """
    seniority = parse_title_seniority(title)
    return bool(
        seniority and cv_seniority and min(cv_seniority, Seniority.LEAD) - seniority.level >= _FAR_BELOW_LEVEL_COUNT
    )


class _FitUpdater:
    """Updates the fits and feedback scores of one catalog's postings for one profile."""

    def __init__(self, run: RunContext, job_catalog: JobCatalog, profile: Profile) -> None:
        """Prepare to update the postings of `job_catalog.jobs` for `profile`. No store is accessed yet."""
        self._run, self._catalog, self._profile = run, job_catalog, profile
        self._roles = [role for role in run.settings.requirements.roles if role]
        self._postings = [posting for job in job_catalog.jobs for posting in job.postings]
        self._semantic_digest = compute_short_hash(_FIT_VERSION, _SEMANTIC_METHOD, profile.cv, *self._roles)
        self._lexical_digest = compute_short_hash(_FIT_VERSION, _LEXICAL_METHOD, profile.cv, *self._roles)
        self._refitted_postings: set[Posting] = set()

    def _set_fits(self, postings: list[Posting], similarities: list["CvSimilarity"], input_digest: str) -> None:
        """Set the fit fields and `input_digest` on the records of `postings`, and note those postings as refitted."""
        self._refitted_postings.update(postings)
        for posting, similarity in zip(postings, similarities, strict=True):
            record = posting.record
            record.fit = round(compute_fit(similarity.value), _STORED_DECIMAL_COUNT)
            record.estimate = round(MAX_SCORE * record.fit)
            record.fit_input_digest = input_digest
            record.nearest_cv_part = _build_excerpt(similarity.nearest_part)
            record.is_far_below_cv = _is_far_below(posting.advert.job_title or "", similarity.cv_seniority)
            record.shared_skills = [skill for skill in posting.advert.skills if skill in self._profile.skills]

    def _update_stale_fits(self, embeddings: "EmbeddingCache | None") -> None:
        """Compute, in memory, the fit of each posting that has none for the current CV, roles and `_FIT_VERSION`.

        If `embeddings` is None, the new fits are lexical. Otherwise they are semantic, earlier lexical fits are also
        replaced, and ModelUnavailableError is raised if the model is needed and can't be loaded.
        """
        valid_digests = (self._semantic_digest,) if embeddings else (self._semantic_digest, self._lexical_digest)
        postings = [posting for posting in self._postings if posting.record.fit_input_digest not in valid_digests]
        if not postings:
            return
        from popit.ranking import cv_similarity, text_features  # Defers numpy and the card parser's patterns.

        logger.debug("Computing the %s fit of %d postings", "semantic" if embeddings else "lexical", len(postings))
        cv = text_features.extract_cv_features(self._profile.cv)
        adverts = [posting.advert for posting in postings]
        similarities = cv_similarity.compute_similarities(cv, self._roles, adverts, embeddings)
        self._set_fits(postings, similarities, self._semantic_digest if embeddings else self._lexical_digest)

    def _update_feedback_scores(
        self, examples: list[TrainingExample], embeddings: "EmbeddingCache | None", *, have_examples_changed: bool
    ) -> None:
        """Set the feedback score and reason of each refitted posting or, if `have_examples_changed`, of every one.

        If `examples` is empty, every score is reset to 0.
        """
        if not examples:
            for posting in self._postings:
                posting.record.feedback_score, posting.record.feedback_reason = 0.0, None
            return
        own_ids_by_posting = {
            posting: {job.id, *(application.key for application in job.applications)}
            for job in self._catalog.jobs
            for posting in job.postings
            if have_examples_changed or posting in self._refitted_postings
        }
        if not own_ids_by_posting:
            return
        from popit.ranking import kernel_ridge  # Defers numpy.

        postings, own_ids = zip(*own_ids_by_posting.items(), strict=True)
        logger.debug("Predicting feedback for %d postings from %d training examples", len(postings), len(examples))
        adverts = [posting.advert for posting in postings]
        predictions = kernel_ridge.predict_feedback(adverts, own_ids, examples, embeddings)
        for posting, prediction in zip(postings, predictions, strict=True):
            example = prediction.nearest_example
            posting.record.feedback_score = round(prediction.score, _STORED_DECIMAL_COUNT)
            posting.record.feedback_reason = f"“{example.advert.job_title or ''}”, which you {example.label}"

    def _update_records(self, examples: list[TrainingExample], *, have_examples_changed: bool) -> None:
        """Update the postings' stale fits and their feedback scores in memory, and save the new embedding vectors.

        Feedback is learned from `examples`, and applied to every posting if `have_examples_changed`, or else to those
        with a new fit. If the embedding model can't be downloaded or loaded, add a warning to the run report and use
        lexical similarity.
        """
        try:
            files = model_files.fetch_model_files()
            from popit.ranking.embeddings import EmbeddingCache  # Defers numpy.

            embeddings = EmbeddingCache(self._run.paths.vectors, files)
            self._update_stale_fits(embeddings)
            self._update_feedback_scores(examples, embeddings, have_examples_changed=have_examples_changed)
            embeddings.save()
        except ModelUnavailableError as error:
            cause = "The ranking model can't be fetched or loaded, so estimates go by shared words alone"
            self._run.report.record_warning(cause, "Each run tries huggingface.co again", error)
            self._update_stale_fits(None)
            self._update_feedback_scores(examples, None, have_examples_changed=have_examples_changed)

    def update_stores(self) -> None:
        """Update the fits and feedback scores in the jobs store and in the catalog, and save the training set.

        The records change only if a fit is stale or the training set has changed. The embedding model may then be
        downloaded. If that fails, a warning is added to the run report and lexical similarity is used.
        """
        state = self._run.stores.state
        stored_state = state.load(FeedbackState)
        marked_examples = feedback.select_marked_examples(stored_state.examples, self._catalog)
        examples = feedback.add_application_examples(marked_examples, self._catalog)
        # The digest is stored, so keep its input byte-identical.
        digest = compute_short_hash([(example.ids, example.label.value) for example in examples]) if examples else ""
        have_examples_changed = digest != stored_state.training_digest
        has_stale_fit = any(posting.record.fit_input_digest != self._semantic_digest for posting in self._postings)
        if have_examples_changed or has_stale_fit:
            with self._run.stores.jobs.edit({posting.key: posting.record for posting in self._postings}):
                training_examples = feedback.load_training_examples(examples, self._catalog, state)
                self._update_records(training_examples, have_examples_changed=have_examples_changed)
            release_free_memory()  # That of the embedding model.
        if (current_state := FeedbackState(marked_examples, digest)) != stored_state:
            state.save(current_state)


def update_fits(run: RunContext, job_catalog: JobCatalog, profile: Profile) -> None:
    """Update the fits to `profile` and the feedback scores, in the jobs store and in the records of `job_catalog`.

    This also saves the training set, and may download the embedding model. If that fails, it warns and uses shared
    words.
    """
    _FitUpdater(run, job_catalog, profile).update_stores()
