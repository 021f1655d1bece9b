"""One reader per input format. `detection` selects it from the file content."""
