"""Predictions that were made elsewhere, and finding their documents."""
