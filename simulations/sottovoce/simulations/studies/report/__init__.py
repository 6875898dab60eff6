"""A study's page and its plots."""
