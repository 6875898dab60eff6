"""An owner's commands. They import the work lazily, so that `--help` stays quick."""
