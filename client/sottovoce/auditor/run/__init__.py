"""The audit of a run: `checks` of what an owner sent, and `attacks` on what was seen."""
