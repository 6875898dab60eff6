"""How files are tagged, written and locked."""
