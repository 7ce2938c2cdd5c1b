"""Reading production's topics, the messages on ours, and the HTTP client."""
