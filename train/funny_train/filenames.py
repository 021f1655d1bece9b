"""Filenames in a run directory that several modules read or write."""

METADATA_FILENAME = "run.json"  # Marks a finished fit.
ROWS_FILENAME = "rows.json"
CHECKPOINT_FILENAME = "checkpoint.pt"
TUNING_FILENAME = "tuning.json"  # Marks a finished tuned run.
BUNDLE_FILENAME = "stored.json"  # Marks an adapter bundle.
