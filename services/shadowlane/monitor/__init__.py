"""Runs the monitor core: as a Faust app with Kafka, and beside the store without.

Both follow one rule. Closed windows, alerts and mode changes go into a checkpoint before they go anywhere else, and
are sent again from it after a restart. A crash can repeat a row, but never change or lose one.
"""
