"""Parsing replies to applications into events: the kind of event, and the job and employer that it concerns."""
