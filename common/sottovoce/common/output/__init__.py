"""What commands show: text for a terminal, progress and the standard streams."""
