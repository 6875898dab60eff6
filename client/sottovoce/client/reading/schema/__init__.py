"""What a table means: which row is its header, which columns matter, and what its labels are."""
