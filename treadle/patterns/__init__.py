"""User-defined passes: a `pattern` and its `replacement`, both written in NumPy.

A pattern has no shapes of its own, so it is matched in two steps. `outline.py` compares only ops,
which yields candidate bindings for the pattern's parameters. The pattern is then traced on the
types of those values, and `equality.py` compares the result exactly.
"""
