"""The server, its records and storage, and the command line. Never imports torch."""
