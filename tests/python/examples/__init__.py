"""The example programs give the right answers."""
