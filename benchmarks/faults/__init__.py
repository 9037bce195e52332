"""The fault run: a team installation under seeded faults. `python -m benchmarks.faults --help`."""
