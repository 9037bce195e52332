"""How much a model relies on a concept: its importance, and the decisions that an edit changes."""
