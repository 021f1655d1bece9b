"""A self-contained HTML report that compares runs and models, and analyses their errors."""
