"""From a user's weights file to a network, and back. `spec` and `usage` work without torch."""
