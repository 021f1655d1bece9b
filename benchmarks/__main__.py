"""Runs the speed benchmark's command line."""

from benchmarks.speed.cli import main

main()
