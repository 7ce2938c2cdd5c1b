"""What every role needs from its process: the clock, tasks, logs, health and metrics."""
