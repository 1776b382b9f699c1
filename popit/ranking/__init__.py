"""Ranking jobs against the CV: the local fit, feedback from marks, and scores from a language model."""
