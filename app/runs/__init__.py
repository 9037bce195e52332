"""Retraining runs: starting them, their results, and the report."""
