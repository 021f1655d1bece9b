"""One module per model family. Each implements `registry.Family`."""
