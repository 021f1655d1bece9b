import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from funny_runtime import InputError
from helpers import read_csv
from table_helpers import get_fast_scorer, read_table, score_to_records

PREFIX = '{"original": "Cat <naps/>", "edit": "votes"'
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda children: st.lists(children) | st.dictionaries(st.text(), children),
    max_leaves=5,
)


def score_lines(directory, lines, suffix=".jsonl"):
    (source := directory / "in.jsonl").write_text("\n".join(lines))
    get_fast_scorer().score_file(source, output := directory / f"out{suffix}")
    return output.read_text()


@pytest.mark.parametrize("number", ["98765432109876543.21", "2.50", "1E400", "-0", "9" * 30])
def test_number_keeps_its_literal(tmp_path, number):
    line = f'{PREFIX}, "n": {number}, "nested": {{"a": [{number}, NaN]}}'
    assert score_lines(tmp_path, [line + "}"]).startswith(line + ', "pred": ')
    (row,) = read_csv(score_lines(tmp_path, [line + "}"], ".csv"))
    assert (row["n"], row["nested"]) == (number, f'{{"a": [{number}, NaN]}}')


@given(rows=st.lists(st.dictionaries(st.sampled_from("abc"), JSON_VALUES), min_size=1, max_size=3))
def test_objects_round_trip_with_absent_keys(tmp_path_factory, rows):
    rows = [{"original": "Cat <naps/>", "edit": "votes"} | row for row in rows]
    (source := tmp_path_factory.getbasetemp() / "round-trip.json").write_text(json.dumps(rows))
    records = score_to_records(source)
    assert all(record.pop("pred") is not None for record in records)
    assert records == rows


def test_unique_key_per_row_gives_output_of_linear_size(tmp_path):
    lines = [f'{PREFIX}, "key{index}": {index}' for index in range(2000)]
    output_lines = score_lines(tmp_path, [line + "}" for line in lines]).splitlines()
    assert [line.rpartition(', "pred"')[0] for line in output_lines] == lines
    rows = read_csv(score_lines(tmp_path, [line + "}" for line in lines], ".csv"))
    assert list(rows[7]) == ["original", "edit", "other_keys", "pred"]
    assert rows[7]["other_keys"] == '{"key7": 7}'


def test_rare_key_that_collides_with_pred_stays_nested(tmp_path):
    lines = [f'{PREFIX}, "{key}": 7}}' for key in ["pred", *range(200)]]
    first = json.loads(score_lines(tmp_path, lines).splitlines()[0])
    assert first["other_keys"] == {"pred": 7}


def test_invalid_line_is_rejected_and_kept():
    lines = ['{"original": "<a/>", "edit": 7}', '{"orig', "[1]", '{"original": "<a/>", "edit": []}']
    assert read_table("\n".join([*lines, '{"original": "<a/>", "edit": NaN}']))[1] == [
        (1, ["<a/>", "7"], None),
        (2, ['{"orig', ""], "the line is not one JSON object"),
        (3, ["[1]", ""], "the line is not one JSON object"),
        (4, ["<a/>", "[]"], "edit must be text, got list"),
        (5, ["<a/>", ""], None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"original": "a", "edit": "b"},\n{"orig', "line 2: the JSON is malformed"),
        ('[{"original": "a", "edit": "b"}', "truncated"),
        ('[{"original": "a", "edit": "b"}, 7]', "not a JSON object"),
        ('{"original": "a", "edit": ' + "[" * 200 + "]" * 200 + "}", "nesting exceeds"),
        ('{"data": []}', "column is missing.*data"),
    ],
    ids=lambda value: value[:40],
)
def test_unreadable_file_raises_with_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content)
