"""Pairs each order with production's decision, when that comes apart from it."""
