"""`audit`, and `join` with the `--report` that the auditor adds to its dry run."""
