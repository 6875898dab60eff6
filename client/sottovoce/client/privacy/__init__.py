"""All that can leave an owner. docs/privacy.md derives the guarantee from this code.

`session` makes every message that an owner sends. Only `owner.Owner.answer` puts anything
from documents into one: it checks the `budget`, takes clipped `sums`, adds `noise` and `masks`,
and writes to `storage` before it returns.
"""
