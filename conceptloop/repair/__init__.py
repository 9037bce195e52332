"""Retraining on the ratings: concept swap, and the CoRe term of equation 1."""
