"""One module a command. They import the work lazily, so that `--help` stays quick."""
