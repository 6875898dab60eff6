"""A module for each form of input. Each gives a `table`."""
