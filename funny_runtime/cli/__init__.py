"""The `funny` command."""
