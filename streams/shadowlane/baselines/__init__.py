"""What is normal for each slice at each local time of day, and how far normal wanders."""
