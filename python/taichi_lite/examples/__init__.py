"""A gallery of short simulations. `taichi-lite example NAME` runs one."""
