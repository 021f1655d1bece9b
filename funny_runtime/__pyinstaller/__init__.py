"""Tells PyInstaller what to bundle. It finds this package through an entry point."""

from pathlib import Path


def get_hook_directories() -> list[str]:
    """Return the directories that contain this project's hooks."""
    return [str(Path(__file__).parent)]
