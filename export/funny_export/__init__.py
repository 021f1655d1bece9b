"""Converts a run directory into a model directory that `funny_runtime` serves."""

import funny_runtime  # noqa: F401  (disables ONNX Runtime's telemetry before it is imported)
