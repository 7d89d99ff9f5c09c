"""The decorators, and what happens between a call of a kernel and its launch."""
