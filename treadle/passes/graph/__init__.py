"""Passes over the `graph` dialect. Most are a few rules, run by `rules.apply_rules`."""
