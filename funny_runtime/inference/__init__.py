"""Runs ONNX graphs on batches of edits."""
