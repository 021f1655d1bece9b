import datetime
from decimal import Decimal

import pytest

from funny_runtime import InputError
from funny_runtime.tables.readers.detection import open_table
from helpers import read_csv, write_csv
from table_helpers import PAIR_A, PAIR_B, get_fast_scorer, score_to_records

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

NOON = datetime.datetime(2020, 5, 17, 12)


def create_table(**columns):
    row_count = len(next(iter(columns.values())))
    return pa.table({"original": [PAIR_B[0]] * row_count, "edit": ["sings"] * row_count, **columns})


def write_parquet(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def create_categories(prefix):
    indices = pa.array(range(100), pa.int8())
    categories = pa.DictionaryArray.from_arrays(indices, [f"{prefix}{i}" for i in range(100)])
    return create_table(user=categories, nested=pa.ListArray.from_arrays(range(101), categories))


@pytest.fixture
def score_to_parquet(tmp_path):
    def score_to_parquet(source, **options):
        get_fast_scorer().score_file(source, tmp_path / "out.parquet", **options)
        return tmp_path / "out.parquet"

    return score_to_parquet


@pytest.fixture
def typed_table():
    return pa.table(
        {
            "id": pa.array([7, None, 9], pa.int16()),
            "original": pa.array([PAIR_A[0], PAIR_B[0], None], pa.large_string()),
            "edit": pa.array([PAIR_A[1], PAIR_B[1], "x"]).dictionary_encode(),
            "when": pa.array([1, 2, None], pa.timestamp("ns", "UTC")),
            "price": [Decimal("1.10"), Decimal("12345678901234567.89"), None],
            "weight": pa.array([1.2, float("nan"), float("inf")], pa.float32()),
            "tags": [[{"a": 1}], [], None],
            "raw": [b"\xff", b"", None],
        }
    )


def test_types_are_preserved(typed_table, tmp_path, score_to_parquet):
    source = write_parquet(tmp_path / "in.parquet", typed_table, row_group_size=2)
    original, table = pq.read_table(source), pq.read_table(score_to_parquet([source, source]))
    assert table.drop_columns("pred").schema == original.schema
    for name in ("id", "when", "price", "tags", "raw"):
        assert table[name].slice(3).equals(original[name])
    assert (table["pred"].type, table["pred"].null_count) == (pa.float64(), 2)

    best = pq.read_table(score_to_parquet([source] * 3, top=1))
    assert best.schema == table.schema
    assert best["id"][0] == original["id"][get_fast_scorer().compare(PAIR_A, PAIR_B).funnier - 1]


def test_types_convert_to_json_and_xlsx(typed_table, tmp_path):
    source = write_parquet(tmp_path / "in.parquet", typed_table)
    rows = score_to_records(source)
    assert [rows[0][name] for name in ("id", "price", "tags")] == [7, "1.10", [{"a": 1}]]
    assert [row["weight"] for row in rows] == [1.2, None, "inf"]
    get_fast_scorer().score_file(source, tmp_path / "out.xlsx")
    sheet = pytest.importorskip("openpyxl").load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet["E"]] == ["price", 1.1, "12345678901234567.89", None]


def test_nested_columns_convert_to_json_text(tmp_path):
    table = create_table(
        vector=pa.array([[0.1, None]], pa.list_(pa.float32())),
        counts=pa.array([[("a", 1.2)]], pa.map_(pa.string(), pa.float32())),
        repeated=pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())),
        event=pa.array([{"at": 3_000_000}], pa.struct({"at": pa.date32()})),
    )
    source = write_parquet(tmp_path / "in.parquet", table)
    get_fast_scorer().score_file(source, output := tmp_path / "out.csv")
    (row,) = read_csv(output.read_bytes())
    expected = ["[0.1, null]", '{"a": 1.2}', '[["a", 1], ["a", 2]]', '{"at": "10183-09-21"}']
    assert list(row.values())[2:-1] == expected


@pytest.mark.parametrize("top", [None, 150])
@pytest.mark.parametrize("is_one_file", [False, True])
def test_categories_merge_across_files_and_row_groups(tmp_path, score_to_parquet, is_one_file, top):
    tables = [create_categories(prefix) for prefix in "ab"]
    sources = [write_parquet(tmp_path / f"{i}.parquet", table) for i, table in enumerate(tables)]
    if is_one_file:
        sources = tmp_path / "groups.parquet"
        with pq.ParquetWriter(sources, tables[0].schema) as writer:
            for table in tables:
                writer.write_table(table)
    table = pq.read_table(score_to_parquet(sources, top=top))
    expected = [f"{prefix}{index}" for prefix in "ab" for index in range(100)][:top]
    assert table["user"].to_pylist() == expected
    assert table["nested"].to_pylist() == [[name] for name in expected]
    assert pa.types.is_dictionary(table["user"].type)


@pytest.mark.parametrize("index", [["r1", "r2"], range(10, 14, 2)])
def test_pandas_frame_round_trips(tmp_path, score_to_parquet, index):
    pandas = pytest.importorskip("pandas")
    columns = {
        "pred": pandas.array([2**53 + 1, None], "Int64"),
        "level": pandas.Categorical(["high", "low"], ["low", "unused", "high"], ordered=True),
    }
    frame = pandas.DataFrame({"original": PAIR_B[0], "edit": "sings", **columns}, index=index)
    frame.to_parquet(source := tmp_path / "in.parquet")
    actual = pandas.read_parquet(score_to_parquet(source)).drop(columns="pred")
    pandas.testing.assert_frame_equal(actual, frame.rename(columns={"pred": "pred_1"}))


def test_top_resets_pandas_range_index(tmp_path, score_to_parquet):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame([PAIR_A, PAIR_B], range(5, 7), ["original", "edit"])
    frame.to_parquet(source := tmp_path / "in.parquet")
    assert list(pandas.read_parquet(score_to_parquet(source, top=2)).index) == [0, 1]


def test_polars_frame_round_trips(tmp_path, score_to_parquet):
    polars = pytest.importorskip("polars")
    frame = polars.from_arrow(create_table(level=["b", "a"], user=["x", "y"]))
    frame = frame.cast({"level": polars.Enum(["a", "b", "c"]), "user": polars.Categorical})
    frame.write_parquet(source := tmp_path / "in.parquet", row_group_size=1)
    actual = polars.read_parquet(score_to_parquet(source)).drop("pred")
    assert (actual.schema, actual.rows()) == (frame.schema, frame.rows())


def test_int96_timestamps_stay_int96(tmp_path, score_to_parquet):
    times = [NOON, datetime.datetime(9999, 12, 31)]
    spark_schema_key = "org.apache.spark.sql.parquet.row.metadata"
    table = create_table(at=times).replace_schema_metadata({spark_schema_key: "{}", "owner": "x"})
    source = write_parquet(tmp_path / "in.parquet", table, use_deprecated_int96_timestamps=True)
    output = pq.ParquetFile(score_to_parquet(source), coerce_int96_timestamp_unit="us")
    assert output.schema.column(2).physical_type == "INT96"
    assert output.read()["at"].to_pylist() == times
    assert output.schema_arrow.metadata == {b"owner": b"x"}
    assert score_to_records(source)[0]["at"] == "2020-05-17T12:00:00+00:00"


def test_conflicting_column_types_become_text(tmp_path, score_to_parquet):
    typed = write_parquet(tmp_path / "in.parquet", create_table(id=[5]))
    text = write_csv(tmp_path / "in.csv", [(*PAIR_B, "07")], ("original", "edit", "id"))
    assert pq.read_table(score_to_parquet([typed, text], top=9))["id"].to_pylist() == ["5", "07"]


def test_directory_of_parts_is_read_in_order_with_partition_columns(tmp_path, score_to_parquet):
    directory = tmp_path / "dataset"
    for name, row_id in [
        ("year=2020/desk=a%2Fb/part.10.parquet", 2),
        ("year=2020/desk=a%2Fb/part.2.parquet", 1),
        ("year=2021/desk=__HIVE_DEFAULT_PARTITION__/part.0.parquet", None),
    ]:
        write_parquet(directory / name, create_table(id=[row_id]))
    for name in ("_SUCCESS", "_metadata", ".part.0.parquet.crc"):
        (directory / name).write_text("not a table")
    table = pq.read_table(score_to_parquet(directory), columns=["id", "year", "desk"])
    expected = {"id": [1, 2, None], "year": [2020, 2020, 2021], "desk": ["a/b", "a/b", None]}
    assert table.to_pydict() == expected
    with pytest.raises(InputError, match="inside"):
        get_fast_scorer().score_file(directory, directory / "out.parquet")
    (directory / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        score_to_parquet(directory)


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_repeated_large_cell_gives_small_chunks(tmp_path, store_schema, is_nested):
    notes = pa.DictionaryArray.from_arrays([0] + [1] * 39, ["short", "x" * 1_000_000])
    table = create_table(note=pa.ListArray.from_arrays(range(41), notes) if is_nested else notes)
    source = write_parquet(tmp_path / "in.parquet", table, store_schema=store_schema)
    with open_table(source) as reader:
        sizes = list(map(len, reader.iter_chunks()))
    assert (sum(sizes), max(sizes) <= 8) == (40, True)


def test_row_over_decoded_size_limit_is_rejected(tmp_path):
    notes = pa.DictionaryArray.from_arrays([0] * 100, ["x" * 1_000_000])
    table = create_table(notes=pa.ListArray.from_arrays([0, 100], notes))
    with pytest.raises(InputError, match="limit is 64 MB"):
        score_to_records(write_parquet(tmp_path / "in.parquet", table, store_schema=False))


@pytest.mark.parametrize("kind", ["plain", "dictionary", "list"])
def test_one_huge_cell_among_small_rows_is_rejected(tmp_path, kind):
    notes = ["x"] * 9_999 + ["x" * 70_000_000]
    if kind == "list":
        values = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 10_000])
        notes = pa.ListArray.from_arrays([*range(10_000), 20_000], values)
    options = {"compression": "zstd", "use_dictionary": kind != "plain", "store_schema": False}
    with pytest.raises(InputError, match="limit is 64 MB"):
        score_to_records(write_parquet(tmp_path / "in.parquet", create_table(n=notes), **options))


def test_repeated_delta_prefix_gives_small_chunks(tmp_path):
    table = create_table(note=["short"] + ["x" * 4_000_000] * 40)
    options = {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}
    source = write_parquet(tmp_path / "in.parquet", table, compression="zstd", **options)
    with open_table(source) as reader:
        sizes = list(map(len, reader.iter_chunks()))
    assert (sum(sizes), max(sizes) <= 16) == (41, True)


def test_decimals_convert_to_text_without_exponent(tmp_path):
    table = create_table(rate=pa.array([Decimal(0), Decimal("1e-8")], pa.decimal128(20, 8)))
    rows = score_to_records(write_parquet(tmp_path / "in.parquet", table))
    assert [row["rate"] for row in rows] == ["0.00000000", "0.00000001"]
