"""The repository itself: its layout, its docs and its benchmarks."""
