"""Reference implementations, checkers and generators of random programs, for the tests."""
