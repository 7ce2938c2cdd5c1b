"""Finds incidents: stretches of time in which a node is further from its baseline than chance explains."""
