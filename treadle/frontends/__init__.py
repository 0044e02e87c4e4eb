"""Readers of programs. Each one only builds IR."""
