"""The supervisor, and the jobs that join records and storage to the method."""
