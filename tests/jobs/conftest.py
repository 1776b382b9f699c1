import pytest


@pytest.fixture
def unscored_home(home):
    """Return a home with scoring paused, so that its commands make no model request."""
    home.set_settings("scoring", daily_limit=0)
    return home
