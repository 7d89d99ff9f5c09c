"""Fields, ndarrays and their layouts."""
