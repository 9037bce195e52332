"""What the expert said, what that asks of a repair and its check, and how far a model agrees (IAS)."""
