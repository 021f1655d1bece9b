"""Converts edits to graph inputs: the tokenizers, the input template and batching."""
