"""Parses and normalizes headlines and edits. Training uses the same code."""
