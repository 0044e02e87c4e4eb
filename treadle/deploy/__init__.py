"""Exports programs as saved files, pickles and C libraries."""
