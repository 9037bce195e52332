"""The thresholds that steer a repair or a verdict. Needs no torch."""

FEWEST = 20  # held-out pictures per class
