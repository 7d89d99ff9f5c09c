"""Kernels of the kinds that users write every day, with no thought for this compiler."""
