"""Rated rows, downloads and outside resources."""
