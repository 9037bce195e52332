"""Whether a repair is real: the evidence from held-out pictures, and its verdict."""
