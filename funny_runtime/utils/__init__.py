"""Utilities that do not depend on headlines or models."""
