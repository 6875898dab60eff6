"""Self-contained HTML pages: no script, no outside resource, and users' text always escaped.

A page is a template that extends `base.html` and may import `pieces.html`. Plots are made in
Python and passed in as values.
"""
