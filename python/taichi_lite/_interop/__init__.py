"""Memory and derivatives that cross to and from other libraries: DLPack and PyTorch."""
