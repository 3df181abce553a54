"""The measurements in `docs/`. Run one with `python -m benchmarks.NAME` from a clone."""
