import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime.tables.columns import Field, StringColumn
from funny_runtime.tables.formula_escaping import escape_formula, escape_formulas, unescape_formulas
from funny_runtime.tables.writers.text import open_csv_writer

FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
CELLS = st.text(st.sampled_from('a =@-＝,;\t\r\n"'), max_size=6)
DELIMITERS = st.sampled_from(",\t")


def write_to_buffer(rows, delimiter, verbatim=False):
    file = io.BytesIO()
    with open_csv_writer(file, [Field("a"), Field("b")], delimiter, verbatim) as write_rows:
        write_rows([StringColumn(column) for column in zip(*rows, strict=True)])
    return io.StringIO(file.getvalue().decode(), newline="")


@pytest.mark.parametrize("cell", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "-", "＝1", "\tx"])
def test_formula_is_escaped(cell):
    assert escape_formula(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["-5", "+1.5e3", "-0,5", "a=b", "'quoted'", "", "Hi, @you; ok"])
def test_other_text_is_unchanged(cell):
    assert [escape_formula(cell)] == unescape_formulas([cell]) == [cell]


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), DELIMITERS)
def test_output_has_no_formula_under_any_delimiter(rows, delimiter):
    for assumed_delimiter in ",;\t":
        for row in csv.reader(write_to_buffer(rows, delimiter), delimiter=assumed_delimiter):
            assert not any(cell.lstrip().startswith(FORMULA_PREFIXES) for cell in row)


@given(st.lists(CELLS), DELIMITERS)
def test_column_escaping_matches_cell_escaping_and_is_reversible(column, delimiter):
    escaped = escape_formulas(column, delimiter)
    assert escaped == [escape_formula(cell, delimiter) for cell in column]
    assert unescape_formulas(escaped) == column


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), DELIMITERS)
def test_verbatim_output_round_trips_through_csv_module(rows, delimiter):
    buffer = write_to_buffer(rows, delimiter, verbatim=True)
    actual = csv.reader(buffer, delimiter=delimiter, strict=True)
    assert list(map(tuple, actual)) == [("a", "b"), *rows]
