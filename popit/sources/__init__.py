"""The sources of mail (POP3, IMAP and files), and the code that copies their mail into the raw store."""
