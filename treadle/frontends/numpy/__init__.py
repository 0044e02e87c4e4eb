"""Traces NumPy code into `graph` IR, through `__array_ufunc__` and `__array_function__`."""
