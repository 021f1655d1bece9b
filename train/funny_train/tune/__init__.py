"""Adapts an exported model to a user's ratings, by adding a correction to its frozen score."""
