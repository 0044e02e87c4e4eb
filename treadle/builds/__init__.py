"""Specializations: their constraints, loading and dispatch. Does not import xDSL."""
