"""Random kernels, checked against plain Python that shares no code with the compiler."""
