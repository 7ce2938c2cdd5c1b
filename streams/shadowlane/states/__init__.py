"""The state validator: whether the actions that an answer declares are legal in the entities' real states."""
