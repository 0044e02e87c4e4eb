"""Runs one program on several backends. `plan.py` lists the partitioning passes in order."""
