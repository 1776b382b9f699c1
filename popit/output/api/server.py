"""The HTTP server: the API's routes and, for `popit3 serve`, routes for the local pages and the marks file."""

import logging
import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, redirect, request
from werkzeug.datastructures import MIMEAccept
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response as BaseResponse

from gdata import GDataLockedError
from popit.errors import PopitError, convert_exception
from popit.output import marks_file, publish, site
from popit.output.api import query
from popit.output.api.formats import FORMATS
from popit.output.api.models import ApiResponse, ErrorResponse, LockedResponse
from popit.output.api.query import InvalidOptionError
from popit.settings import Settings
from popit.store import integrity
from popit.store.schema import Marks
from popit.store.state import StateStore
from popit.system import cli

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_API_ENDPOINTS = ("get_jobs", "get_applications", "get_health")  # The names of the view functions.
_QUERY_PARAMETERS = {"days", "min_score", "q", "format", "all"}
_MAX_QUOTED_NAME_LENGTH = 40
_DEFAULT_MAX_BODY_BYTES = 1024
_FORMAT_NAME_BY_MEDIA_TYPE = {
    media_type: name for name, output_format in FORMATS.items() for media_type in output_format.media_types
}
_API_HEADERS = {"Vary": "Accept", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

_MEDIA_TYPE_BY_PAGE_PATH = {
    site.REPORT_PATH: "text/html",
    site.TIMETABLE_PATH: "text/html",
    site.PLAIN_FEED_PATH: "text/calendar",
}
_PAGE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
_BODY_TAG_TEMPLATE = b'<body data-key="%s">'


def create_app(
    db_path: str | None = None,
    hosts: Sequence[str] = (),
    *,
    default_days: int | None = None,
    default_min_score: int | None = None,
) -> Flask:
    """Return the WSGI application for /jobs, /applications and /health, with `db_path` as the jobs store.

    A request's Host header must be loopback, in `hosts`, or in JOBSERVE_HOSTS. `default_days` and `default_min_score`
    apply to a request that omits that parameter, and take precedence over the environment.
    """
    app = Flask(__name__, static_folder=None)
    extra_hosts = [*hosts, *os.environ.get("JOBSERVE_HOSTS", "").replace(",", " ").split()]
    # There is no authentication, so only the Host check stops a hostile page from using DNS rebinding.
    allowed_hosts = [*_LOOPBACK_HOSTS, *(host.lower() for host in extra_hosts)]
    app.register_error_handler(Exception, _handle_error)
    # Overlapping queries could hold a store's shared lock continuously, and starve the hourly run.
    query_lock = threading.Lock()

    def parse_job_filters() -> tuple[int, int]:
        """Return the request's `days` and `min_score`, or their defaults. Raise InvalidOptionError for a bad value."""
        days = query.resolve_int_option("days", request.args.get("days") or default_days)
        min_score = query.resolve_int_option("min_score", request.args.get("min_score") or default_min_score)
        return days, min_score

    @app.before_request
    def validate_request() -> None:
        """Raise InvalidOptionError if the Host header is not allowed, or an API parameter is invalid."""
        if re.sub(r":\d+$", "", request.host.lower()) not in allowed_hosts:
            raise InvalidOptionError("The Host header isn't allowed", "Add the host to --allow-host or JOBSERVE_HOSTS")
        if request.endpoint in _API_ENDPOINTS:
            query.get_format(request.args.get("format") or "json")
            _reject_unknown_parameters()
            parse_job_filters()

    @app.get("/jobs")
    def get_jobs() -> Response:
        days, min_score = parse_job_filters()
        search = request.args.get("q", "")
        with query_lock:
            return _build_response(query.query_jobs(query.load_api_settings(db_path), days, min_score, search))

    @app.get("/applications")
    def get_applications() -> Response:
        search, include_all = request.args.get("q", ""), request.args.get("all", "0").lower() not in ("0", "false")
        with query_lock:
            settings = query.load_api_settings(db_path)
            return _build_response(query.query_applications(settings, search, include_all=include_all))

    @app.get("/health")
    def get_health() -> Response:
        with query_lock:
            return _build_response(query.query_health(query.load_api_settings(db_path)))

    return app


def add_page_routes(app: Flask, settings: Settings) -> None:
    """Add routes to `app` that serve the pages in `publish.folder`, and read (GET) and merge (PUT) the stored marks.

    "/" redirects to the report. Marks are exchanged encrypted, so this may create the encryption key file. Raise
    PopitError if uploads are encrypted and that file is missing or has changed.
    """
    key = publish.load_or_create_serving_key(settings)
    state = StateStore(settings.paths.state, on_damage=integrity.log_undecodable_values)

    @app.get("/")
    def redirect_to_report() -> BaseResponse:
        return redirect(site.REPORT_PATH)

    @app.get("/<path:page_path>")
    def get_page(page_path: str) -> Response:
        """Return the page or feed at `page_path`, with the marks file's key in any body tag. Other paths give 404."""
        page_path = f"{page_path}index.html" if page_path.endswith("/") else page_path
        file_path = Path(settings.publish.folder, page_path)
        if page_path not in _MEDIA_TYPE_BY_PAGE_PATH or not file_path.exists():
            abort(HTTPStatus.NOT_FOUND)
        content = file_path.read_bytes().replace(_BODY_TAG_TEMPLATE % b"", _BODY_TAG_TEMPLATE % key.encoded.encode(), 1)
        content_type = f"{_MEDIA_TYPE_BY_PAGE_PATH[page_path]}; charset=utf-8"
        return Response(content, headers=_PAGE_HEADERS, content_type=content_type)

    @app.get(f"/{site.MARKS_PATH}")
    def get_marks() -> Response:
        """Return the stored marks that browsers need, as an encrypted marks file."""
        shared_marks = marks_file.select_shared_marks(state.load(Marks), state, datetime.now(UTC))
        return Response(marks_file.encode_marks(shared_marks, key), headers=_PAGE_HEADERS, content_type="text/plain")

    @app.put(f"/{site.MARKS_PATH}")
    def merge_marks() -> Response:
        """Merge the request's marks file into the state. Respond 204, 403 if cross-origin, or 400 if undecodable."""
        if not _is_same_origin_request():
            abort(HTTPStatus.FORBIDDEN)
        incoming_marks = marks_file.decode_marks(request.get_data(), key)
        if incoming_marks is None:
            abort(HTTPStatus.BAD_REQUEST)
        state.update(Marks, lambda stored_marks: stored_marks.merge(incoming_marks))
        return Response(status=HTTPStatus.NO_CONTENT)


def serve_app(app: Flask, port: int, start_path: str = "jobs", max_body_bytes: int = _DEFAULT_MAX_BODY_BYTES) -> None:
    """Print the URL of the path `start_path`, and serve `app` on 127.0.0.1 at `port` until interrupted.

    A request whose body exceeds `max_body_bytes` is refused. Raise PopitError if `port` can't be bound.
    """
    from waitress.server import create_server  # Deferred, because another WSGI server doesn't need it.

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(app, host="127.0.0.1", port=port, max_request_body_size=max_body_bytes)
    except OSError as error:
        raise PopitError(f"The server can't listen on port {port}", "Choose another with --port", error) from error
    print(f"Serving http://127.0.0.1:{server.effective_port}/{start_path}", flush=True)
    server.run()


def _negotiate_media_type() -> str | None:
    """Return the best supported media type in the Accept header, or None if it has none or lists text/html."""
    accepted_types = MIMEAccept(
        [(media_type.partition(";")[0].strip(), quality) for media_type, quality in request.accept_mimetypes]
    )
    if "text/html" in accepted_types.values():  # A browser lists XML after HTML, but JSON suits it better.
        return None
    return accepted_types.best_match(_FORMAT_NAME_BY_MEDIA_TYPE)


def _build_response(api_response: ApiResponse, status: int = HTTPStatus.OK) -> Response:
    """Serialize `api_response` in the format of the `format` parameter, or else the Accept header, or else JSON.

    An invalid `format` is ignored, so that the error about it can be serialized too.
    """
    accepted_type = _negotiate_media_type()
    output_format = FORMATS[_FORMAT_NAME_BY_MEDIA_TYPE.get(accepted_type or "", "json")]
    with suppress(InvalidOptionError):
        output_format = query.get_format(request.args.get("format", ""))
    media_type = accepted_type if accepted_type in output_format.media_types else output_format.media_types[0]
    body = output_format.serialize(api_response).encode(output_format.encoding)
    return Response(body, status, _API_HEADERS, content_type=f"{media_type}; charset=utf-8")


def _handle_error(error: Exception) -> Response:
    """Return the HTTP response for `error`, without its private detail. Log an unexpected error.

    The status is 503 for a locked store, 400 for an invalid option, an HTTPException's own, or else 500.
    """
    message = convert_exception(error).public_message
    if isinstance(error, GDataLockedError):
        retry_seconds = query.resolve_int_option("refresh_timeout")
        locked_response = LockedResponse(retry_after=retry_seconds, error=message)
        response = _build_response(locked_response, HTTPStatus.SERVICE_UNAVAILABLE)
        response.headers["Retry-After"] = str(retry_seconds)
        return response
    if isinstance(error, HTTPException):
        response = _build_response(ErrorResponse(error=error.name), error.code or HTTPStatus.INTERNAL_SERVER_ERROR)
        response.headers.extend((name, value) for name, value in error.get_headers() if name == "Allow")
        return response
    if isinstance(error, InvalidOptionError):
        return _build_response(ErrorResponse(error=message), HTTPStatus.BAD_REQUEST)
    cli.log_error(error)
    return _build_response(ErrorResponse(error=message), HTTPStatus.INTERNAL_SERVER_ERROR)


def _reject_unknown_parameters() -> None:
    """Raise InvalidOptionError if the request has a query parameter that the API doesn't define."""
    if unknown_names := request.args.keys() - _QUERY_PARAMETERS:
        name = unknown_names.pop()[:_MAX_QUOTED_NAME_LENGTH]
        raise InvalidOptionError(f"{name!r} is not a parameter", f"Use one of {', '.join(sorted(_QUERY_PARAMETERS))}")


def _is_same_origin_request() -> bool:
    """Return True if the request has an Origin header for this host, and any Sec-Fetch-Site is "same-origin"."""
    origin = request.headers.get("Origin", "")
    is_same_origin_fetch = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    return is_same_origin_fetch and origin.partition("://")[2].lower() == request.host.lower()
