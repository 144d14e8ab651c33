"""The scripts behind the figures of the docs. Run one from the root, as `python -m benchmarks.NAME`."""
