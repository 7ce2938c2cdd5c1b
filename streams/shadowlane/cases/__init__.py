"""Regression cases: their files, their checks, the gate, and the cases that contracts imply."""
