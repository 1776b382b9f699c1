"""Live checks of the CV, the model, the WebDAV server and notifications, for `popit3 check` and `popit3 init`."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from popit.context import RunContext, open_locked_run
from popit.errors import PopitError, SettingsError
from popit.output import ntfy, webdav
from popit.ranking import prompt
from popit.ranking.cv import CvDocument
from popit.ranking.profile import NO_CV_MESSAGE, build_profile, load_profile
from popit.ranking.score_cache import ScoreCache
from popit.settings import Settings
from popit.sources.account import Account
from popit.store.models import Advert
from popit.system.cli import format_count

PROBE_PATH = "JobAnalysis/popit3-check.html"
_PROBE_HEAD = b'<!doctype html><meta charset="utf-8"><title>PopIt3</title>'


def check_cv(settings: Settings) -> str:
    """Load the CV, and return a summary with its word count. Raise SettingsError if `scoring.cv` is unset."""
    if not (profile := load_profile(settings.scoring)):
        raise SettingsError(*NO_CV_MESSAGE)
    return f"{settings.scoring.cv}, with {format_count(len(profile.cv.split()), 'word')}."


async def _score_sample_job(run: RunContext, api_key: str) -> str:
    """Score a fictional job and CV with `api_key`, count the requests against the quota, and return a summary.

    The request is repeated whenever the client adapts its parameters to the model's response. Raise PopitError if
    today's quota is used up, or if the last response is an error.
    """
    from popit.ranking.llm_client import LlmClient  # Defers httpx.

    score_cache, scoring = ScoreCache(run), run.settings.scoring
    if not score_cache.has_quota():
        raise PopitError("Today's requests are used up, so none was tried", "Raise `scoring.daily_limit`")
    sample_profile = build_profile(CvDocument("A Python developer.", checksum=""), scoring)
    request = prompt.build_request(sample_profile, [Advert(job_title="Python Developer")])
    async with LlmClient(scoring, api_key, is_reasoning_model=score_cache.is_reasoning_model(scoring.model)) as client:
        while True:
            score_cache.record_request()
            score_cache.save()
            response = await client.send_request(request)
            score_cache.record_tokens(response.token_count)
            if not client.adapt_to_response(response):
                break
            score_cache.record_capabilities(scoring.model, is_reasoning_model=client.is_reasoning_model)
    score_cache.save()
    if response.error:
        raise response.error
    return f"{scoring.model} scored a made-up job, for {format_count(response.token_count, 'token')}."


def check_model(settings: Settings, account: Account, api_key: str) -> tuple[str, int]:
    """Score a fictional job with `api_key`, and return a summary and an exit status.

    The status is non-zero if opening the stores found a failure, such as a lost state store, which is reported only
    once. The request counts against today's quota. Raise PopitError if the stores belong to a mailbox other than that
    of `account`, the run lock is held, the quota is used up or the request fails.
    """
    with open_locked_run(settings, account.identity) as run:
        return asyncio.run(_score_sample_job(run, api_key)), run.report.exit_status


@contextmanager
def upload_probe_file(settings: Settings) -> Iterator[bytes]:
    """Upload a unique page to `PROBE_PATH`, yield its inline script, and delete the page when the block ends.

    A host must serve that script unchanged, because the real pages allow their scripts by hash.
    """
    script = f"<script>\n  // {secrets.token_hex()}\n</script>".encode()
    with webdav.WebDavClient(settings.publish) as server:
        server.put(PROBE_PATH, _PROBE_HEAD + script)
        try:
            yield script
        except BaseException:
            with suppress(PopitError):  # A failure to delete must not replace the block's exception.
                server.delete(PROBE_PATH)
            raise
        server.delete(PROBE_PATH)


def check_push(settings: Settings) -> str:
    """Send a test notification to `notify.url`, and return a summary. Raise PopitError if it is not accepted."""
    ntfy.send_push(settings, "PopIt3 check", "Pushes work.")
    return "A test push was sent."
