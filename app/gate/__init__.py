"""The gate: any model for the same classes, checked against the standing answers."""
