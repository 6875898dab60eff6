"""What a run produces: totals, the model, and its quality."""
