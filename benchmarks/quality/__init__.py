"""Quality benchmarks: what the models and tools predict, as opposed to how quickly."""
