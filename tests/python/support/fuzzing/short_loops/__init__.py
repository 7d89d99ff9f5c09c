"""Random parallel loops that are short enough for a GPU thread to run several iterations of."""
