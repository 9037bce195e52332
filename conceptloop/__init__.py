"""The method, as a plain library. It knows no web, database or queue.

Importing the package loads nothing: the server uses the modules that need no torch.
"""
