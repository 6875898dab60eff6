"""The paper's experiment, and whether joining a federation is worth it, on any corpora."""
