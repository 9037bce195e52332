"""From a user's weights file to a network, and back. Only `spec` and `usage` work without torch."""
