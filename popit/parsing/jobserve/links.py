"""JobServe's links: the job that each leads to, and the lines that consist of buttons."""

import re

from popit.mail import urls
from popit.mail.html_text import Line

DOMAIN = "jobserve.com"
_MAX_BUTTON_LINE_LENGTH = 100
_SIMILAR_JOBS_PATH = "jslinks"  # Links with this in their path have a job's id, but lead to other jobs.

# "/WAB12CD34EF.jsjob"
_SHORT_PATH = re.compile(r"/W([0-9A-Z]{6,40})\.jsjob", re.I)
# "/gb/en/search-jobs-in-Leeds/TESTER-0123456789ABCDEF01/"
_ID_AT_END_OF_PATH = re.compile(r"[/-]([0-9A-F]{16,20})/?$", re.I)
_JOB_ID = re.compile(r"[0-9A-Za-z]{1,40}")
# Everything except the id in "https://www.jobserve.com/WAB12CD34EF.jsjob" or "https://www.jobserve.com/…?jid=AB12"
_PUBLIC_URL_AFFIXES = re.compile(r"^https://www.jobserve.com/(?:W|.*jid=)|\.jsjob$")

_BUTTON_TEXT = re.compile(
    r"\W*(?:"
    r"(?:click here to |quick )?apply(?: (?:now|online|here|for this job|for job))?"  # "Quick apply", "Apply now"
    r"|more jobs like this"
    # "View", "See full details & apply"
    r"|(?:view|see|read|show)(?: (?:the|this|full|more|job|on|site|online|details|advert|description|and|&|apply))*"
    r"|(?:(?:more|full|job) )*(?:details|link|url|info)"  # "More info", "Job link"
    r"|(?:more |view )?similar jobs"
    r"|(?:save|share)(?: job)?"
    r")\W*",
    re.I,
)
# The link that ends a truncated description: "... Show more", "… View on site", or "Read more" at the end of a line.
SHOW_MORE_TEXT = re.compile(r"(?:\.\.\.|…)\s?(?:show more|read more|view on site)|\s(?:read|show) more$", re.I)


def get_public_url(url: str) -> str | None:
    """Return the public URL of the job that `url` leads to, or None. Unlike `url`, it does not identify the user."""
    if "jobserve" not in url.lower() or not urls.is_url_in_domain(url, DOMAIN):
        return None
    path = urls.split_url(url).path
    if match := _SHORT_PATH.search(path):
        return f"https://www.jobserve.com/W{match[1].upper()}.jsjob"
    job_id = urls.parse_query(url).get("jid") or _extract_id_from_path(path)
    if _JOB_ID.fullmatch(job_id) and _SIMILAR_JOBS_PATH not in path.lower():
        return f"https://www.jobserve.com/gb/en/JobLanding.aspx?jid={job_id.upper()}"
    return None


def _extract_id_from_path(path: str) -> str:
    """Return the id of 16 to 20 hex digits that ends the URL path `path`, or "" if it has none or lacks "job"."""
    match = _ID_AT_END_OF_PATH.search(path)
    return match[1] if match and "job" in path.lower() else ""


def extract_id_from_public_url(public_url: str) -> str:
    """Return the job id in a `public_url` from `get_public_url`: "AB12CD" for "…/WAB12CD.jsjob" or "…?jid=AB12CD".

    A URL with neither the prefix nor the suffix of those forms is returned unchanged.
    """
    return _PUBLIC_URL_AFFIXES.sub("", public_url)


def get_job_id(url: str) -> str | None:
    """Return the id of the job that `url` leads to, or None if it is not a link to a JobServe job."""
    public_url = get_public_url(url)
    return extract_id_from_public_url(public_url) if public_url else None


def is_navigation_url(url: str) -> bool:
    """Return True if `url` leads to JobServe but not to a job, as the links in a footer do."""
    return urls.is_url_in_domain(url, DOMAIN) and not get_job_id(url)


def is_button_line(line: Line) -> bool:
    """Return True if `line` consists only of links with a button's text, such as "Apply". Plain text gives False."""
    if not line.links or len(line.text) > _MAX_BUTTON_LINE_LENGTH:
        return False
    link_texts = [link_text for link_text in line.links.values() if link_text] or [line.text]
    unlinked_text = line.text
    for link_text in link_texts:
        unlinked_text = unlinked_text.replace(link_text, "")
    if re.search(r"\w", unlinked_text):
        return False
    return all(_BUTTON_TEXT.fullmatch(link_text) for link_text in link_texts if link_text)
