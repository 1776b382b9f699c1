"""Parsing stored mail into records: routing, the parsers of alerts and replies, and attribute extraction."""
