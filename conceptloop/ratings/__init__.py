"""What the expert said, and how far a model agrees with it (IAS). Needs no torch."""
