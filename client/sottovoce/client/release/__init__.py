"""Bloom vectors in a file, as they are or randomised."""
