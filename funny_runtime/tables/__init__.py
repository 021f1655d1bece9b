"""Table input and output. Rows move in columnar chunks, so little Python code runs per cell."""
