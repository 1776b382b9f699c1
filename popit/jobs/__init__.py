"""Building the job catalog from parsed records: clustering of postings, stable job ids and application tracking."""
