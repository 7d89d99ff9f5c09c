"""The parts of `scripts/build_site.py`, and the configuration of Sphinx."""
