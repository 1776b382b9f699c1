"""The client for an OpenAI-compatible chat completions API: it sends one request and classifies the response."""

import asyncio
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import httpx
import msgspec

from popit.errors import JSON_DECODE_ERRORS, RETRY_REMEDY, PopitError, get_root_cause
from popit.ranking import api_key, prompt
from popit.ranking.api_key import PLACEHOLDER_KEY, ApiKeyRequiredError
from popit.ranking.prompt import ScoreRequest
from popit.settings import Scoring
from popit.store.models import ModelAnswer
from popit.system import tls

# Rate limits count a request as at least its output token limit, so that is low unless the model is a reasoning model.
_MIN_OUTPUT_TOKEN_LIMIT = 1000
_OUTPUT_TOKENS_PER_JOB = 300
_REASONING_OUTPUT_TOKEN_LIMIT = 16_000
_ESTIMATED_CHARACTERS_PER_TOKEN = 4

# English has 4 or 5 characters per token. A higher ratio shows that the server truncated the prompt.
_MAX_CHARACTERS_PER_TOKEN = 7
_MAX_CHARACTERS_PER_TOKEN_IN_FULL_CONTEXT = 5
_COMMON_CONTEXT_SIZES = (1024, 2048, 4096, 8192)
_FULL_CONTEXT_MARGIN_TOKENS = 16

# The environment variables that choose which of a key's accounts is billed, as they do in OpenAI's own tools.
_VARIABLE_BY_HEADER = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

_REASONING_MODEL_NAME = re.compile(r"(?:^|/)(?:o\d|gpt-5)|reason|think|\br1\b", re.I)
# "<think>...</think>" before the answer. Some servers omit the opening tag. An unclosed block extends to the end.
_REASONING_BLOCK = re.compile(r"\A(?!\s*(?:```\w*\s*)?\{).*?</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.S)
_JSON_OBJECT_START = re.compile(r'\{\s*"')
_MODERATION_ERROR = re.compile(r"flagged|moderation|content.?(?:policy|filter)", re.I)
_KEY_PERMISSION_ERROR = re.compile(r"model_not_found|unsupported_country|permission|access to", re.I)


class Outcome(Enum):
    """The classification of a request's result."""

    SUCCESS = auto()
    UNUSABLE = auto()  # The response has no valid score.
    FORBIDDEN = auto()  # HTTP 403, caused by either the advert or the key.
    REASONING_TRUNCATED = auto()  # A reasoning model needs a higher output token limit.
    MAX_TOKENS_UNSUPPORTED = auto()  # The server requires `max_completion_tokens`.
    TIMEOUT = auto()
    SERVER_ERROR = auto()
    RATE_LIMITED = auto()
    UNREACHABLE = auto()
    FATAL = auto()  # Every other request would fail too.


class LlmResponse(NamedTuple):
    """The result of one request."""

    outcome: Outcome
    answers: tuple[ModelAnswer | None, ...] = ()  # On success, one for each job. None is a missing or invalid answer.
    error: PopitError | None = None
    token_count: int = 0
    headers: Mapping[str, str] = {}
    content: str = ""  # On success, the JSON answer to a request with `other_schema`.


# These Structs have only the fields that are used, because compatible servers omit others, such as `id` and `role`.
class _Message(msgspec.Struct):
    """The model's output."""

    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    """One of a completion's outputs, and why it ended."""

    message: _Message
    finish_reason: str | None = None


class _CompletionTokenDetails(msgspec.Struct):
    """The breakdown of `completion_tokens`."""

    reasoning_tokens: int | None = 0


class _Usage(msgspec.Struct):
    """A request's token counts."""

    prompt_tokens: int | None = 0
    completion_tokens: int | None = 0
    completion_tokens_details: _CompletionTokenDetails | None = None


class _Completion(msgspec.Struct):
    """The body of a successful response."""

    choices: list[_Choice]
    usage: _Usage | None = None


def _build_failure(outcome: Outcome, cause: str, remedy: str, detail: object = "") -> LlmResponse:
    """Return a response with `outcome`, whose error is a PopitError of `cause`, `remedy` and `detail`."""
    return LlmResponse(outcome, error=PopitError(cause, remedy, detail))


def build_unusable_response(detail: object, outcome: Outcome = Outcome.UNUSABLE) -> LlmResponse:
    """Return the failure for a response that has no valid score, for the reason `detail`."""
    remedy = "The job keeps its estimate and is tried again; if many fail, check `scoring.model`"
    return _build_failure(outcome, "The model gave an unusable reply", remedy, detail)


def build_refused_advert_error(detail: str) -> PopitError:
    """Return the error for an advert that the server refused with the message `detail`."""
    return PopitError("The model's service refused an advert", "That job keeps its estimate", detail)


def _extract_json_object(content: str) -> str:
    """Return the JSON object in `content`, without any reasoning block, code fence or prose around it.

    If there is no valid object, or more than one, return all the text but the reasoning block, which fails to decode.
    """
    content = _REASONING_BLOCK.sub("", content)
    match = _JSON_OBJECT_START.search(content)
    if not match:
        return content
    with suppress(ValueError, RecursionError):
        _, end = json.JSONDecoder().raw_decode(content, match.start())
        if not _JSON_OBJECT_START.search(content, end):
            return content[match.start() : end]
    return content


def _decode_answer(answer_json: str | msgspec.Raw) -> ModelAnswer:
    """Return the answer in `answer_json`, with its texts and lists shortened and any contact details removed.

    Raise one of `JSON_DECODE_ERRORS` if it is invalid.
    """
    return prompt.sanitize_answer(msgspec.json.decode(answer_json, type=ModelAnswer))


def _decode_answers(content: str, job_count: int) -> tuple[ModelAnswer | None, ...]:
    """Decode `job_count` answers from the JSON `content`. In a batch, each missing or invalid answer is None.

    Raise one of `JSON_DECODE_ERRORS` if `content` is not a JSON object, or if `job_count` is 1 and its answer is
    invalid.
    """
    if job_count == 1:
        return (_decode_answer(content),)
    answer_by_name: dict[str, ModelAnswer] = {}
    for name, answer_json in msgspec.json.decode(content, type=dict[str, msgspec.Raw]).items():
        with suppress(*JSON_DECODE_ERRORS):
            answer_by_name[name] = _decode_answer(answer_json)
    return tuple(map(answer_by_name.get, prompt.build_job_names(job_count)))


def _is_prompt_truncated(character_count: int, token_count: int | None) -> bool:
    """Return True if the server's `token_count` is too low for a prompt of `character_count` characters.

    Return False if `token_count` is None or 0.
    """
    if not token_count:
        return False
    is_context_full = any(0 <= size - token_count <= _FULL_CONTEXT_MARGIN_TOKENS for size in _COMMON_CONTEXT_SIZES)
    max_ratio = _MAX_CHARACTERS_PER_TOKEN_IN_FULL_CONTEXT if is_context_full else _MAX_CHARACTERS_PER_TOKEN
    return character_count / token_count > max_ratio


def _parse_choice(choice: _Choice, usage: _Usage, request: ScoreRequest) -> LlmResponse:
    """Return the answers to `request` in `choice`, or a failure if the output is truncated, refused or invalid.

    It is also a failure if `usage` shows that the server truncated the prompt. For a request with `other_schema`, the
    JSON is returned in `content`, without validation.
    """
    content = choice.message.content or ""
    if _is_prompt_truncated(request.character_count, usage.prompt_tokens):
        cause = "The model's server truncated the prompt, so the score was discarded"
        return _build_failure(Outcome.UNUSABLE, cause, "Set the server's context length to at least 8,000 tokens")
    if choice.finish_reason == "length":
        details = usage.completion_tokens_details
        has_reasoning = (details and details.reasoning_tokens) or not content.strip() or "<think" in content
        outcome = Outcome.REASONING_TRUNCATED if has_reasoning else Outcome.UNUSABLE
        return build_unusable_response("truncated at the output token limit", outcome)
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return build_unusable_response("a refusal")
    if request.other_schema:
        return LlmResponse(Outcome.SUCCESS, content=_extract_json_object(content))
    try:
        return LlmResponse(Outcome.SUCCESS, _decode_answers(_extract_json_object(content), request.job_count))
    except JSON_DECODE_ERRORS as error:
        return build_unusable_response(error)


def _extract_error_object(body: bytes) -> dict[str, Any] | None:
    """Return the `error` at the top level of the JSON `body`, in its first list item or in its first choice, or None.

    An error that is not an object is returned as {"message": error}.
    """
    with suppress(*JSON_DECODE_ERRORS, LookupError, AttributeError, TypeError):
        document = msgspec.json.decode(body)
        if isinstance(document, list):
            document = document[0]
        if error := document.get("error") or document["choices"][0].get("error"):
            return error if isinstance(error, dict) else {"message": error}
    return None


def _classify_error(status: int, error: dict[str, Any], key: str) -> LlmResponse:
    """Return the failure for the HTTP `status` and the server's `error` object, with the API `key` masked.

    Its outcome is FATAL for a rejected key, no credit, or an unavailable model or URL, and FORBIDDEN for a 403 that the
    advert may have caused. Others are RATE_LIMITED, SERVER_ERROR or MAX_TOKENS_UNSUPPORTED. A moderation refusal or an
    unrecognised error is UNUSABLE.
    """
    error_text = f"{error.get('message', '')} {error.get('code', '')} {error.get('type', '')}"
    detail = f"HTTP {status} {str(error.get('message', '')).replace(key, '***')}"
    if status == HTTPStatus.UNAUTHORIZED and key == PLACEHOLDER_KEY:
        key_error = ApiKeyRequiredError("The model's server requires an API key", "Put it in ~/.openai")
        return LlmResponse(Outcome.FATAL, error=key_error)
    if status == HTTPStatus.UNAUTHORIZED or "API key not valid" in error_text or "invalid_api_key" in error_text:
        # The server's message is omitted, because it may quote part of the key.
        remedy = "Put a valid one in ~/.openai"
        return _build_failure(Outcome.FATAL, "The model refused the key", remedy, f"HTTP {status}")
    if status == HTTPStatus.PAYMENT_REQUIRED or "insufficient_quota" in error_text:
        return _build_failure(Outcome.FATAL, "The model's account has no credit", "Add credit to it", detail)
    if _MODERATION_ERROR.search(error_text):
        return LlmResponse(Outcome.UNUSABLE, error=build_refused_advert_error(detail))
    is_redirect = HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST
    if is_redirect or status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        may_be_advert_specific = status == HTTPStatus.FORBIDDEN and not _KEY_PERMISSION_ERROR.search(error_text)
        outcome = Outcome.FORBIDDEN if may_be_advert_specific else Outcome.FATAL
        remedy = "Check `scoring.model`, `scoring.base_url` and the API key's permissions"
        return _build_failure(outcome, "The model isn't available", remedy, detail)
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return _build_failure(Outcome.RATE_LIMITED, "The model's rate limit was exceeded", RETRY_REMEDY, detail)
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT):
        return _build_failure(Outcome.SERVER_ERROR, "The model's server is failing", RETRY_REMEDY, detail)
    outcome = Outcome.MAX_TOKENS_UNSUPPORTED if "max_completion_tokens" in error_text else Outcome.UNUSABLE
    return build_unusable_response(detail, outcome)


def _parse_response(status: int, body: bytes, request: ScoreRequest, key: str) -> LlmResponse:
    """Classify the response to `request` that has the HTTP `status` and `body`, masking the API `key` in any error.

    A server may send any body with status 200, including an error.
    """
    error = _extract_error_object(body)
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        return _classify_error(status, error or {}, key)
    if error:
        code = str(error.get("code"))
        return _classify_error(int(code) if re.fullmatch(r"\d{3}", code) else status, error, key)
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice, usage = completion.choices[0], completion.usage or _Usage()
    except (*JSON_DECODE_ERRORS, IndexError):
        return build_unusable_response("not a chat completion")
    token_count = (usage.prompt_tokens or 0) + (usage.completion_tokens or 0)
    return _parse_choice(choice, usage, request)._replace(token_count=token_count)


class LlmClient:
    """Sends scoring requests. It never retries, since each attempt must first be counted against the daily limit."""

    def __init__(self, scoring: Scoring, key: str, *, is_reasoning_model: bool = False) -> None:
        """Create a client for `scoring.model`, which sends `key` only if `tls.is_secure_url` accepts the server's URL.

        The model is treated as a reasoning model if `is_reasoning_model` is True or its name implies it.
        """
        url = scoring.base_url or api_key.OPENAI_URL
        self._key, self._scoring = key, scoring
        self.is_reasoning_model = is_reasoning_model or bool(_REASONING_MODEL_NAME.search(scoring.model))
        # OpenAI's newer models reject `max_tokens`, and most other servers ignore `max_completion_tokens`.
        self.uses_max_completion_tokens = api_key.is_openai(scoring)
        headers = {header: os.environ[name] for header, name in _VARIABLE_BY_HEADER.items() if os.environ.get(name)}
        self._client = httpx.AsyncClient(
            base_url=url,
            headers=headers | {"Authorization": f"Bearer {key if tls.is_secure_url(url) else 'withheld'}"},
            verify=tls.get_ssl_context(),
            trust_env=tls.may_use_proxy(url),
            timeout=None,
            limits=httpx.Limits(max_connections=None),
        )

    async def __aenter__(self) -> Self:
        """Return this client. Its connections are opened on demand, and closed when the block ends."""
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    def _get_output_token_limit(self, request: ScoreRequest) -> int:
        """Return the output token cap for `request`: fixed for a reasoning model, or else per job, with a minimum."""
        if self.is_reasoning_model:
            return _REASONING_OUTPUT_TOKEN_LIMIT
        return max(_MIN_OUTPUT_TOKEN_LIMIT, _OUTPUT_TOKENS_PER_JOB * request.job_count)

    def estimate_token_count(self, request: ScoreRequest) -> int:
        """Return the tokens that `request` uses of the rate limit: the larger of its prompt's and its output limit."""
        prompt_token_count = request.character_count // _ESTIMATED_CHARACTERS_PER_TOKEN + 1
        return max(self._get_output_token_limit(request), prompt_token_count)

    def _build_body(self, request: ScoreRequest) -> dict[str, object]:
        """Return the JSON body of the chat completion for `request`."""
        token_limit_name = "max_completion_tokens" if self.uses_max_completion_tokens else "max_tokens"
        return {
            "model": self._scoring.model,
            "messages": [
                {"role": "system", "content": request.system_prompt},
                {"role": "user", "content": request.user_prompt},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "job_score", "strict": True, "schema": request.response_schema},
            },
            token_limit_name: self._get_output_token_limit(request),
        }

    async def send_request(self, request: ScoreRequest) -> LlmResponse:
        """Send `request` once, and return the result. A timeout, HTTP or connection error is returned, not raised."""
        try:
            async with asyncio.timeout(self._scoring.timeout):
                http_response = await self._client.post("chat/completions", json=self._build_body(request))
        except TimeoutError:
            remedy = f"{RETRY_REMEDY}; a slow model needs a longer `scoring.timeout`"
            return _build_failure(Outcome.TIMEOUT, "The request to the model timed out", remedy)
        except httpx.ConnectError as error:
            remedy = "Check the network and `scoring.base_url`; the next run tries again"
            return _build_failure(Outcome.UNREACHABLE, "The model can't be reached", remedy, get_root_cause(error))
        except (httpx.HTTPError, OSError) as error:
            cause = "The connection to the model failed"
            return _build_failure(Outcome.SERVER_ERROR, cause, RETRY_REMEDY, get_root_cause(error))
        response = _parse_response(http_response.status_code, http_response.content, request, self._key)
        return response._replace(headers=http_response.headers)

    def adapt_to_response(self, response: LlmResponse) -> bool:
        """Set `is_reasoning_model` or `uses_max_completion_tokens` if `response` shows that the model needs it.

        The first raises the output token limit, after reasoning used it up, and the second changes that parameter's
        name. Return True if one was newly set, in which case the same request is worth sending again.
        """
        if response.outcome == Outcome.REASONING_TRUNCATED and not self.is_reasoning_model:
            self.is_reasoning_model = True
            return True
        if response.outcome == Outcome.MAX_TOKENS_UNSUPPORTED and not self.uses_max_completion_tokens:
            self.uses_max_completion_tokens = True
            return True
        return False
