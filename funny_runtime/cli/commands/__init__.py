"""One module for each subcommand of `funny`."""
