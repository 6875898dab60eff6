"""The command line, and the options that several commands share."""
