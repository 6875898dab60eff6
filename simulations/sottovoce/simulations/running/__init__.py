"""Dealing documents out to simulated owners, and running them on a local Grid."""
