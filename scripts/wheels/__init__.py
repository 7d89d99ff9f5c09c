"""The steps of `scripts/build_wheels.py`."""
