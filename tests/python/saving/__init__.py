"""Pickles and copies of fields, arrays and the objects that hold them."""
