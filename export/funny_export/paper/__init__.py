"""The `funny-paper` command, which reproduces the results table of the paper."""
