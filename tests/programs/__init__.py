"""Random programs of views, writes and backward passes.

`generator` writes statements in the words of `vocabulary`, and `interpreter` runs them on one
library. tests/peers compares the outcome with PyTorch's, and tests/compile with a compiled one.
"""
