"""Bundles the models, the word lists and the modules that are imported by name."""

from PyInstaller.utils.hooks import collect_data_files

datas = collect_data_files("funny_runtime")
hiddenimports = ["funny_runtime.cli.group"]
