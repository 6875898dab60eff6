"""Running an owner's folder: enrolling, consenting, and looking after what it holds."""
