"""The coordinator's folder, with its certificates and its runs' checkpoints."""
