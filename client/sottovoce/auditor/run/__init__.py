"""The audit of a run: what the bytes that an owner sent hold, and what they give away.

`records` finds the owners' files, `replay` checks each message and rebuilds what an observer
saw, the `*_clues` modules score the `candidates`, and `judging` turns scores into risks.
"""
