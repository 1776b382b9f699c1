"""The incomplete alerts that are shown, and the ids under which the user marks them."""

from datetime import datetime

from popit.jobs.models import compute_short_hash
from popit.store.schema import IncompleteAlert, IncompleteAlerts, Marks
from popit.store.state import StateStore


def get_alert_id(alert: IncompleteAlert) -> str:
    """Return the id under which `alert` is dismissed."""
    return compute_short_hash("alert", alert.mail_id)


def get_sender_id(alert: IncompleteAlert) -> str:
    """Return the id under which the user confirms that the model may read the alerts of the sender of `alert`."""
    return compute_short_hash("sender", alert.sender)


def list_open_alerts(state: StateStore, marks: Marks, job_cutoff: datetime) -> dict[str, IncompleteAlert]:
    """Return the incomplete alerts in `state` that the user has not marked, by mail key, newest first.

    Alerts dated before `job_cutoff` are omitted. A mail that is stored under several keys is listed once.
    """
    alerts = sorted(state.load(IncompleteAlerts).by_key.items(), key=lambda item: (item[1].date, item[0]), reverse=True)
    item_by_mail_id = {
        alert.mail_id: (key, alert)
        for key, alert in alerts
        if alert.date >= job_cutoff and not marks.get_mark([get_alert_id(alert)])
    }
    return dict(item_by_mail_id.values())
