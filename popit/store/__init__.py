"""Persistence: the raw mail store, the mail index, the parsed records and the state store."""
