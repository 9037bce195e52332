"""Concepts, and what experts say about them."""
