"""The implementations of the interactive commands. Each module is imported only when its command is chosen."""
