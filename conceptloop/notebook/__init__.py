"""The loop from Python, on a plain `nn.Module` and the `Dataset` that feeds it."""
