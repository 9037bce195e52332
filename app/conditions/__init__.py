"""Conditions in the app: their cards, the photos that are missing, and pools of photos to label."""
