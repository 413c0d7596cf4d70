"""The ops that are written in Python. Importing a family defines its ops.

varlib/_functions.py lists their names, so that a family is imported only when it is needed.
`compose.py` has the means to define them, and `operands.py`, `blocks.py` and `factors.py` have what
they share. `rnn_cell.py` has the plain form of ops that are written in C.
"""
