"""Fake HTTP servers for the external services: Microsoft's sign-in, the model, the model hub, and push notifications."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

from popit.ranking import model_files
from tests.support.servers import ACCESS_TOKEN

API_KEY = "sk-test-0123456789"


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class FakeHttpServer(ThreadingHTTPServer):
    """Records each request in `requests`, and responds with `build_response`.

    `fault(request)` may return (status, body) or (status, body, headers) to override the response. A body is
    HTML (str), binary (bytes), streamed (an iterator of bytes, which needs a Content-Length header), or else JSON.
    """

    daemon_threads, request_queue_size = True, 128

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"http{'s' if tls_context else ''}://127.0.0.1:{self.server_port}"
        self.requests, self.fault = [], lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore connection errors, because some tests kill the client."""

    def build_response(self, request):
        return 200, {}


def _encode_body(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle_request(self):
        content_length = int(self.headers.get("Content-Length", 0))
        request_headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, request_headers, self.rfile.read(content_length))
        if len(request.body) < content_length:
            return
        self.server.requests.append(request)
        status, body, *headers = self.server.fault(request) or self.server.build_response(request)
        content = b"" if isinstance(body, Iterator) else _encode_body(body)
        with suppress(OSError):
            self.send_response(status)
            content_type = "text/html" if isinstance(body, str) else "application/json"
            for name, value in {"Content-Type": content_type, "Content-Length": len(content), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.writelines(body if isinstance(body, Iterator) else [content])

    do_HEAD = do_GET = do_POST = do_PUT = do_MKCOL = handle_request

    def log_message(self, *_):
        pass


class FakeSignInServer(FakeHttpServer):
    """An OAuth 2 server that issues a new refresh token with each response. Earlier tokens remain valid."""

    def __init__(self, tls_context):
        super().__init__(tls_context)
        self.refresh_tokens, self.protocol = ["refresh-0!*$"], "POP"

    def build_response(self, request):
        if request.method == "GET":
            paths = {"authorization": "authorize", "token": "token", "device_authorization": "devicecode"}
            return 200, {f"{name}_endpoint": f"{self.url}/consumers/{path}" for name, path in paths.items()}
        form = dict(parse_qsl(request.body.decode()))
        assert (
            f"https://outlook.office.com/{self.protocol}.AccessAsUser.All" in form.get("scope", "")
            or "device_code" in form
        )
        if request.path.endswith("devicecode"):
            return 200, {"user_code": "ABC123", "device_code": "d", "verification_uri": self.url, "interval": 1}
        if "device_code" not in form and form["refresh_token"] not in self.refresh_tokens:
            return 400, {"error": "invalid_grant", "error_description": "AADSTS70000: The grant has expired."}
        self.refresh_tokens.append(f"refresh-{len(self.refresh_tokens)}!*$")
        return 200, {"access_token": ACCESS_TOKEN, "refresh_token": self.refresh_tokens[-1], "expires_in": 3600}


class FakeHubServer(FakeHttpServer):
    """A Hugging Face hub that serves the pinned revision from `source_files`, and offers Xet as the real one does.

    Each download is redirected twice: to /cdn/, and from there to /blobs/.
    """

    def __init__(self, source_files):
        super().__init__()
        pinned_files = (model_files.WEIGHTS_FILE, model_files.TOKENIZER_FILE)
        self._sources = dict(zip(pinned_files, source_files, strict=True))

    def build_response(self, request):
        for file, source_path in self._sources.items():
            if request.path == f"/{model_files.MODEL_NAME}/resolve/{model_files.MODEL_REVISION}/{file.name}":
                return 302, b"", self._build_metadata_headers(file)
            if request.path == f"/cdn/{file.name}":
                return 302, b"", {"Location": f"{self.url}/blobs/{file.name}"}
            if request.path == f"/blobs/{file.name}":
                offset = int(re.search(r"\d+", request.headers.get("range", "0"))[0])
                with open(source_path, "rb") as stream:
                    return 206 if offset else 200, stream.read()[offset:]
        return 404, {}

    def _build_metadata_headers(self, file):
        return {
            "Location": f"{self.url}/cdn/{file.name}",
            "X-Repo-Commit": model_files.MODEL_REVISION,
            "X-Linked-Etag": f'"{file.etag}"',
            "X-Linked-Size": file.byte_count,
            "X-Xet-Hash": file.sha256,
            "X-Xet-Refresh-Route": f"{self.url}/xet-token",
        }

    @property
    def downloaded_names(self):
        return [request.path.removeprefix("/blobs/") for request in self.requests if request.path.startswith("/blobs/")]


def build_completion(content, finish_reason="stop", usage=None, **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return 200, {"choices": [choice], "usage": usage or {"prompt_tokens": 900, "completion_tokens": 100}}


def _build_score(score, reason="A stand-in's reason.", matches=("Python",), gaps=("Rust",)):
    return {"reason": reason, "matches": matches, "gaps": gaps, "score": score}


def build_score_response(*arguments, **options):
    return build_completion(json.dumps(_build_score(*arguments, **options)))


def count_prompt_tokens(request):
    return sum(len(message["content"]) for message in json.loads(request.body)["messages"]) // 4


def get_user_prompt(request):
    return json.loads(request.body)["messages"][-1]["content"]


def _score_advert(advert):
    requested_score = re.search(r"fit-(\d+)", str(advert))
    return _build_score(int(requested_score[1]) if requested_score else 7)


class FakeModelServer(FakeHttpServer):
    """An OpenAI-compatible server that scores an advert N if it contains "fit-N", and otherwise 7."""

    delay = 0  # Seconds before each response.
    tokens_per_minute = None  # OpenAI's first tier has 200,000 for gpt-4o-mini.

    def __init__(self):
        super().__init__()
        self._used_tokens = 0
        self._last_refill_time = time.monotonic()
        self._lock = threading.Lock()
        self.rate_limited_count = 0

    def _apply_rate_limit(self, request):
        """Charge `request` to a token bucket. Return whether it is allowed, and the x-ratelimit-* headers."""
        body, limit = json.loads(request.body), self.tokens_per_minute
        cost = max(body.get("max_tokens") or body["max_completion_tokens"], count_prompt_tokens(request))
        with self._lock:
            now = time.monotonic()
            refilled_tokens = (now - self._last_refill_time) * limit / 60
            self._used_tokens = max(0, self._used_tokens - refilled_tokens)
            self._last_refill_time = now
            is_allowed = self._used_tokens + cost <= limit
            if is_allowed:
                self._used_tokens += cost
            else:
                self.rate_limited_count += 1
            header_values = {
                "limit": limit,
                "remaining": int(limit - self._used_tokens),
                "reset": f"{self._used_tokens / limit * 60:.3f}s",
            }
        return is_allowed, {f"x-ratelimit-{name}-tokens": value for name, value in header_values.items()}

    def build_response(self, request):
        if request.headers.get("authorization") != f"Bearer {API_KEY}":
            return 401, {"error": {"code": "invalid_api_key", "message": "Incorrect API key provided: sk-wr***ng"}}
        is_allowed, headers = self._apply_rate_limit(request) if self.tokens_per_minute else (True, {})
        if not is_allowed:
            return 429, {"error": {"code": "rate_limit_exceeded"}}, headers
        time.sleep(self.delay)
        required_keys = json.loads(request.body)["response_format"]["json_schema"]["schema"]["required"]
        payload = json.loads(get_user_prompt(request).rpartition("\n")[2])
        is_batch = "score" not in required_keys
        result = {key: _score_advert(payload[key]) for key in required_keys} if is_batch else _score_advert(payload)
        usage = {"prompt_tokens": count_prompt_tokens(request), "completion_tokens": 100}
        status, body = build_completion(json.dumps(result), usage=usage)
        return status, body, headers

    @property
    def prompts(self):
        return [get_user_prompt(request) for request in self.requests]
