"""Selection of the API key for the language model's server."""

from urllib.parse import urlsplit

from popit.errors import PopitError
from popit.settings import Scoring
from popit.system import credentials

OPENAI_URL = "https://api.openai.com/v1"
PLACEHOLDER_KEY = "none"  # A server without authentication ignores it.
NO_KEY_MESSAGE = ("With no OpenAI key, scores are estimates from your CV", "For a model's scores, put one in ~/.openai")
PAUSED_MESSAGE = ("Scoring is paused, so new jobs have estimates", "Raise `scoring.daily_limit` to resume")
UNUSED_PREFERENCES_MESSAGE = (
    "Only the model reads `scoring.preferences`, so it changes nothing while the model isn't asked",
    "Put your pay, location and terms under `[requirements]`",
)


class ApiKeyRequiredError(PopitError):
    """The server answered a request that had `PLACEHOLDER_KEY` with HTTP 401."""


def is_openai(scoring: Scoring) -> bool:
    """Return True if `scoring.base_url` is unset or has OpenAI's host name."""
    return urlsplit(scoring.base_url or OPENAI_URL).hostname == urlsplit(OPENAI_URL).hostname


def get_api_key(scoring: Scoring) -> str:
    """Return the user's API key. If there is none, return "" for OpenAI and `PLACEHOLDER_KEY` for another server.

    The key is read from OPENAI_API_KEY, or else ~/.openai. Raise SettingsError if it can't be parsed.
    """
    return credentials.load_openai_key() or ("" if is_openai(scoring) else PLACEHOLDER_KEY)
