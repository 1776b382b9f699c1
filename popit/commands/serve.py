"""`popit3 serve`: serve the API and the local pages, and save their marks, for a user with no WebDAV server."""

from popit.output import marks_file, site
from popit.output.api import server
from popit.settings import Settings
from popit.store.ownership import require_own_stores


def serve_pages(settings: Settings, port: int, allowed_hosts: list[str]) -> int:
    """Serve the pages and the API on loopback at `port` until interrupted, saving the marks that the pages send.

    `allowed_hosts` are extra Host header values to accept. Print the report's URL, create the key file if necessary,
    and return 0. Raise PopitError if the stores are not this mailbox's, or `port` can't be bound.
    """
    require_own_stores(settings)
    app = server.create_app(str(settings.paths.jobs) if settings.explicit_store_path else None, allowed_hosts)
    server.add_page_routes(app, settings)
    server.serve_app(app, port, start_path=site.REPORT_PATH, max_body_bytes=marks_file.MAX_FILE_BYTES)
    return 0
