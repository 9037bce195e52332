"""Running an installation: the server process, health checks, backup and restore."""
