"""An owner's secrets, and the cryptographic stream that masks and noise draw on."""
