"""The coordinator's side of the secure sum."""
