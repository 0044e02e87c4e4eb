"""Elementwise functions that have no instruction, in terms of those that have one."""
