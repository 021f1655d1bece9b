"""Teaching a small model from large ones."""
