"""A gallery of short simulations. `python -m taichi_lite example NAME` runs one."""
