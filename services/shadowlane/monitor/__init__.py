"""Runs the monitor core: as a Faust app with Kafka, and beside the store without.

Both follow one rule. Closed windows go into a checkpoint before they go anywhere else, and are sent again from it
after a restart. A crash can therefore repeat a row, which the store collapses, but never change or lose one.
"""
