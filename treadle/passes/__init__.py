"""Rewrites of graphs, stages and loop nests, and the manager that runs them."""
