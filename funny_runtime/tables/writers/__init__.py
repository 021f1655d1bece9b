"""One writer per output format. `output` selects it from the filename."""
