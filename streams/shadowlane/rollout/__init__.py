"""Modes: the evidence for raising one, the alerts that lower one, and what each means for an order."""
