"""Operating system services that every stage shares: the command line, files, credentials, TLS and HTTP."""
