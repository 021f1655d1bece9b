from funny_runtime.utils.terminal import format_table

ROWS = [("fast", 0.5), ("default", 12)]


def test_format_table_aligns_columns():
    assert format_table(("model", "x"), ROWS) == "model    x\nfast     0.5\ndefault  12"


def test_format_table_omits_empty_header():
    assert format_table((), ROWS) == "fast     0.5\ndefault  12"


def test_format_table_writes_markdown():
    lines = format_table(("model", "x"), ROWS, markdown=True).splitlines()
    assert lines[:3] == ["| model   | x   |", "| ------- | --- |", "| fast    | 0.5 |"]
