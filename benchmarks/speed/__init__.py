"""Times every step through the command line, the API and the browser. `python -m benchmarks.speed --help`."""
