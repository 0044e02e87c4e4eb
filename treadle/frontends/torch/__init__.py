"""Turns the nodes of an FX graph of functional ATen ops into graph IR."""
