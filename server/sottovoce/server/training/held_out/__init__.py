"""Calibrating and scoring a model on the held-out splits."""
