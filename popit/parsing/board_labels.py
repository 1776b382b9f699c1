"""The names under which the pages show sources. Unlike `boards`, this module is quick to import."""

from popit.settings import ADDED_SOURCE, RECRUITER_SOURCE

_LABEL_BY_SOURCE = {
    ADDED_SOURCE: "Added by you",
    RECRUITER_SOURCE: "Recruiter",
    "cv-library": "CV-Library",
    "cwjobs": "CWJobs",
    "efinancialcareers": "eFinancialCareers",
    "glassdoor": "Glassdoor",
    "indeed": "Indeed",
    "jobs.co.uk": "Jobs.co.uk",
    "jobserve": "JobServe",
    "linkedin": "LinkedIn",
    "milkround": "Milkround",
    "monster": "Monster",
    "nijobs": "NIJobs",
    "outsideir35": "OutsideIR35.org.uk",
    "reed": "Reed",
    "talent": "Talent.com",
    "totaljobs": "Totaljobs",
    "welcometothejungle": "Welcome to the Jungle",
    "ziprecruiter": "ZipRecruiter",
}


def format_source(source: str | None) -> str:
    """Return the display name of `source`. A domain, or the name of a user's board, is unchanged. None gives ""."""
    return _LABEL_BY_SOURCE.get(source or "", source or "")
