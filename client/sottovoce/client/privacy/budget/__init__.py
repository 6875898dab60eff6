"""What an owner may spend, and what it has spent."""
