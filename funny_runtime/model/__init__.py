"""Model directories: lookup by name, the manifest, and the grade scale."""
