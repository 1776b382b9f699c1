"""The read-only job API: its response types, queries, output formats and HTTP server."""
