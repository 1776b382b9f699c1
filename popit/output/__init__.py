"""The outputs: the report, the timetable, push notifications and the API."""
