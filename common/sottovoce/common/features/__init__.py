"""What a row is made of: the spec, and the blocks that it names."""
