"""The generic alert parser. It finds the job cards in any alert from repeated markup and the type of each text."""
