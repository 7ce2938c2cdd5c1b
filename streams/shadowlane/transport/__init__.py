"""Kafka: reading production's topics, and the messages on ours."""
