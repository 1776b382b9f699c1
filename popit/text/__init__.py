"""Text utilities that several packages share."""
