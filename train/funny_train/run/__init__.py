"""Run directories: their files, metadata and lock."""
