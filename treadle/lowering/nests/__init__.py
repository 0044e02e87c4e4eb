"""Generates loop nests from scheduled stages."""
