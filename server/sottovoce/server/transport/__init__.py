"""The coordinator on Flower: the ServerApp, and the two kinds of server that run it."""
