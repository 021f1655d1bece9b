"""Lets `python -m funny_runtime` run the `funny` command."""

from funny_runtime.cli.main import main

main()
