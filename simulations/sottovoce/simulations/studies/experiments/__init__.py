"""What a study runs: the paper's sweep, and joining against training alone."""
