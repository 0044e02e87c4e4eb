"""The `graph` and `loop` dialects, and their shared sizes, types and scalar functions."""
