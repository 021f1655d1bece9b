import pytest

from funny_runtime import InputError
from funny_runtime.tables.labels import LabelReader, ScaleError
from table_helpers import read_table


def parse_label(header, cells, **config):
    table, (row,) = read_table(f"original;edit;{header}\n<a/>;b;{cells}", **config)
    return LabelReader(table, table.edit_columns[0])(row.cells)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("grades;meanGrade", "0;0", (0, (5, 0, 0, 0))),
        ("grades;meanGrade", "000;0", (0, (3, 0, 0, 0))),
        ("grades;meanGrade", "1113;1,2", (1.2, (1, 3, 0, 1))),
        ("grades;meanGrade", "1113;0.6", (0.6, (6, 3, 0, 1))),
        ("grades;mean grade", "333222111000000;1.2", (1.2, (6, 3, 3, 3))),
        ("grades;meanGrade", "3.33E+14;1.2", (1.2, None)),
        ("grades;meanGrade", "11111;2", (2, None)),
        ("grades", "21", (1.5, (0, 1, 1, 0))),
        ("grades", "222", (2, (0, 0, 3, 0))),
        ("grades", "00021", (0.6, (3, 1, 1, 0))),
        ("meanGrade", " 2.5 ", (2.5, None)),
        ("meanGrade", "２．５", (2.5, None)),
    ],
)
def test_label_has_mean_and_counts(header, cells, expected):
    assert parse_label(header, cells) == expected


@pytest.mark.parametrize("value", ["", "nan", "3.2", "-1", "1_0", "funny"])
def test_invalid_label_is_rejected(value):
    with pytest.raises(InputError, match="0 to 3"):
        parse_label("meanGrade", value)


@pytest.mark.parametrize(
    ("header", "cells", "scale", "mean"),
    [
        ("meanGrade", "1", (1, 5), 0),
        ("meanGrade", "5", (1, 5), 3),
        ("meanGrade", "-0,5", (-1, 1), 0.75),
        ("grades", "531", (1, 5), 1.5),
        ("grades;meanGrade", "33333;3", (1, 5), 1.5),
    ],
)
def test_scale_is_mapped_to_grade_range(header, cells, scale, mean):
    assert parse_label(header, cells, scale=scale) == (mean, None)


@pytest.mark.parametrize(("header", "cells"), [("meanGrade", "4"), ("grades", "41000")])
def test_label_outside_scale_names_scale_parameter(header, cells):
    with pytest.raises(ScaleError, match="set `scale`"):
        parse_label(header, cells)


def test_configured_label_column_is_required():
    with pytest.raises(InputError, match="rating"):
        parse_label("grades", "1", label="rating")
