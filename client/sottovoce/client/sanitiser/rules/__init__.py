"""The fixed knowledge behind the vectors: what a token is, and public ratings of words."""
