"""The tests of the Python package, in folders by purpose."""
