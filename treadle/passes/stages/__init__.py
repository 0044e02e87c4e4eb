"""Passes over stages: what to inline, how to vectorize and pack, and what shares a kernel."""
