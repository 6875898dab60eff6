"""Predicting, evaluating and explaining with a trained model, as docs/using.md describes."""
