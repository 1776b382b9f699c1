import pytest


@pytest.fixture
def unscored_home(home):
    """Return `home` with scoring disabled, so that its commands make no model request."""
    home.set_settings("scoring", daily_limit=0)
    return home
