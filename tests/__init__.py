"""A package, so that a folder of tests such as `cuda` hides no installed module of that name."""
