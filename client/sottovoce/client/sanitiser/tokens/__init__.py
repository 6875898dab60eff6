"""Documents as numbered tokens, with their cues and keyed digests."""
