import pytest


@pytest.fixture
def scoring_disabled(home):
    """Set `scoring.daily_limit` to 0, so that no run makes a model request."""
    home.set_settings("scoring", daily_limit=0)
