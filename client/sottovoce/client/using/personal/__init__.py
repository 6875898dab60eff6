"""An owner's personal model: its own documents and the shared model, combined without noise."""
