"""The ops that are written in Python. Importing a family defines its ops.

varlib/_functions.py lists their names, so that a family is imported only when it is needed.
`compose.py` has the means to define them, and `rnn_cell.py` the plain form of ops written in C.
"""
