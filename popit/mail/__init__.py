"""Parsing of a single email message: its headers, body text and URLs."""
