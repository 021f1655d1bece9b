"""One exporter per model family, with `list_precisions(run)` and `convert_run(run, precision)`."""
