"""All that can leave an owner. docs/privacy.md derives the guarantee from this code.

`session` makes every message that an owner sends. Only `owner.Owner.answer` puts anything from
documents into one: it checks the `policy`, takes a `snapshot`'s clipped sum, adds `noise` and
`masks`, and has the `recorder` write it down before it returns.
"""
