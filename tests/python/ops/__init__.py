"""The op library and the parallel algorithms."""
