"""`replay` checks each message against the `owner_files`, and rebuilds the rounds' `totals`."""
