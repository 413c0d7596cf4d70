"""The random programs of tests/programs, run on varlib and PyTorch side by side.

`comparison` runs them on both, and `differences` lists what may differ.
"""
