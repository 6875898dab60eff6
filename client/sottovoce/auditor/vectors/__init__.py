"""What releasing Bloom vectors would disclose.

The measures are plain functions over two sparse matrices with a row for each document: the
originals, over words, and their vectors, over positions. Row i of one belongs to row i of the
other. A linker is never shown that order; it is used only to mark its answers.
"""
