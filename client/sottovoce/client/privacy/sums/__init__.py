"""From an owner's vectors to its local sum, with each document's part clipped."""
