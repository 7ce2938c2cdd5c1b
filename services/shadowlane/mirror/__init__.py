"""The mirror: reads events, asks the agent, and hands on decisions in the order of their events."""
