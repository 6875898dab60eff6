"""Naive Bayes and the dictionary, which train on one round of sums."""
