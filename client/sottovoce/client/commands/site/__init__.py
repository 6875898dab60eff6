"""The commands of an owner on its own machine."""
