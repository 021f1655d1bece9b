"""Workbook input and output, checked against openpyxl and XlsxWriter."""

import datetime
import warnings
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from funny_runtime import InputError
from helpers import write_csv
from table_helpers import PAIR_A, PAIR_B, get_fast_scorer, read_cells, score_to_records

openpyxl = pytest.importorskip("openpyxl")
xlsxwriter = pytest.importorskip("xlsxwriter")

HEADER = ("original", "edit", "note")


def write_workbook(path, **sheets):
    """Write rows with XlsxWriter. A tuple cell is a value and its number format."""
    options = {"strings_to_formulas": False, "date_1904": "1904" in path.name}
    with xlsxwriter.Workbook(path, options) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                for index, cell in enumerate(row):
                    value, code = cell if isinstance(cell, tuple) else (cell, None)
                    style = code and workbook.add_format({"num_format": code})
                    sheet.write(row_index, index, value, style)
    return path


def replace_in_members(path, *replacements):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for old, new in replacements:
            assert any(old in xml for xml in members.values())
            members = {name: xml.replace(old, new) for name, xml in members.items()}
        for name, xml in members.items():
            archive.writestr(name, xml)


def score_to_sheet(source):
    get_fast_scorer().score_file(source, output := source.with_name("out.xlsx"))
    return openpyxl.load_workbook(output).active


def test_titles_blank_rows_and_unnamed_columns_are_handled(tmp_path, caplog):
    rows = [["Entries"], [], [None, "Original ", "EDIT"], [1, PAIR_B[0], 2020, "remark"]]
    rows += [[" "], [True, "no marker", "x"]]
    source = write_workbook(tmp_path / "in.xlsx", notes=[["Read me"]], entries=rows)
    score = pytest.approx(get_fast_scorer().score(PAIR_B[0], "2020"), abs=1e-6)
    filters = list(warnings.filters)
    assert list(score_to_sheet(source).values)[1:] == [
        (1, PAIR_B[0], 2020, "remark", score),
        (True, "no marker", "x", None, None),
    ]
    assert caplog.messages[0].startswith("row 6: ")
    assert warnings.filters == filters


def test_sheet_is_required_when_several_match(tmp_path):
    source = write_workbook(tmp_path / "in.xlsx", May=[HEADER, PAIR_A], June=[HEADER, PAIR_B])
    with pytest.raises(InputError, match=r"'May', 'June'.*`sheet`"):
        score_to_records(source)
    assert [row["edit"] for row in score_to_records(source, sheet="june")] == [PAIR_B[1]]
    replace_in_members(source, ('name="June"', 'name="June" state="hidden"'))
    assert [row["edit"] for row in score_to_records(source)] == [PAIR_A[1]]


@pytest.mark.parametrize("name", ["in.xlsx", "1904.xlsx"])
def test_number_formats_are_preserved(tmp_path, name):
    cases = [
        (704, "00000", "00704"),
        (7041234, "00000\\-0000", "00704-1234"),
        (551234567, '\\(000") "000\\-0000', "0551234567"),
        (0.75, "0%", 0.75),
        (-3.5, '#,##0.00 "days";[Red]-#,##0.00', -3.5),
        (12000.0, "0.00E+00", 12000),
        (datetime.datetime(2020, 5, 17), "[$-409]d mmm yyyy", "2020-05-17"),
        (datetime.datetime(2020, 5, 17, 1, 2, 3), "yyyy-mm-dd hh:mm", "2020-05-17T01:02:03"),
        (datetime.time(1, 2, 3), "h:mm:ss", "01:02:03"),
        (datetime.timedelta(hours=30), "[h]:mm", "1 day, 6:00:00"),
    ]
    rows = [(*PAIR_B, (value, code)) for value, code, _ in cases]
    source = write_workbook(tmp_path / name, entries=[HEADER, *rows])
    actual = [(cell.value, cell.number_format) for cell in score_to_sheet(source)["C"][1:]]
    assert actual == [(value, code) for value, code, _ in cases]
    assert [row["note"] for row in score_to_records(source)] == [case[2] for case in cases]


@pytest.mark.parametrize(
    "replacements",
    [
        [
            ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
            (
                "schemas.openxmlformats.org/officeDocument/2006",
                "purl.oclc.org/ooxml/officeDocument",
            ),
            ("><v>43968</v>", ' t="d"><v>2020-05-17</v>'),
        ],
        [('<fill><patternFill patternType="none"/></fill>', "<fill/>")],
        [('<c r="B2"', "<c"), ('<row r="2"', "<row"), ('ref="A1:C2"', 'ref="A1"')],
        [('Target="worksheets/', 'Target="/xl/worksheets/')],
        [("<t>sings</t>", "<r><t>si</t></r><r><t>ngs</t></r><rPh><t>guide</t></rPh>")],
        [('t="s"><v>4</v>', 't="str"><f>LOWER("SINGS")</f><v>sings</v>')],
        [("</sheets>", '<sheet name="Module1" sheetId="2" state="veryHidden" r:id=""/></sheets>')],
    ],
    ids=[
        "strict",
        "empty fill",
        "no references",
        "absolute target",
        "rich text",
        "formula",
        "macro",
    ],
)
def test_workbook_dialect_gives_same_cells(tmp_path, replacements):
    source = write_workbook(tmp_path / "in.xlsx", entries=[HEADER, (*PAIR_B, (43968, 14))])
    replace_in_members(source, *replacements)
    assert read_cells(source.read_bytes()) == [[*PAIR_B, "2020-05-17"]]


def test_merged_cell_applies_to_each_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [HEADER, PAIR_B, (None, "naps"), (), (None, "waltzes")]:
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A4")
    workbook.save(source := tmp_path / "in.xlsx")
    assert [cells[0] for cells in read_cells(source.read_bytes())] == [PAIR_B[0], PAIR_B[0], ""]


def test_formula_without_cached_value_is_kept_but_not_scored(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [HEADER, (*PAIR_B, "=1+1"), (PAIR_B[0], "=B2")]:
        workbook.active.append(row)
    workbook.save(source := tmp_path / "in.xlsx")
    first, second = score_to_records(source, details=True)
    assert (first["note"], first["problem"]) == ("=1+1", None)
    assert (second["pred"], "without a cached value" in second["problem"]) == (None, True)
    cell = score_to_sheet(source)["C2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_text_is_written_as_text(tmp_path):
    notes = [
        "=1+1",
        "{=1}",
        "http://example.com",
        "#N/A",
        "007",
        "<r>&</r>",
        " a\r\nb",
        "a_x0041_b",
    ]
    source = write_csv(tmp_path / "in.csv", [(*PAIR_A, n) for n in notes], (*HEADER[:2], "=n"))
    column = score_to_sheet(source)["C"]
    assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}
    assert [cell.value for cell in column] == ["=n", *notes]


TEXT_PARTS = st.sampled_from(
    ["_x0041", "_x005F", "_", "a", " ", "\r", "\n", "\x1b", "&", "<", "😂"]
)


@settings(max_examples=30)
@given(notes=st.lists(st.lists(TEXT_PARTS, min_size=1).map("".join), min_size=1))
def test_text_round_trips(tmp_path_factory, notes):
    directory = tmp_path_factory.getbasetemp()
    source = write_csv(directory / "notes.csv", [(*PAIR_B, note) for note in notes], HEADER)
    get_fast_scorer().score_file(source, output := directory / "notes.xlsx")
    assert [cells[2] for cells in read_cells(output.read_bytes())] == notes


def test_escaped_text_is_decoded_once(tmp_path):
    source = write_workbook(tmp_path / "in.xlsx", entries=[HEADER, (*PAIR_B, "map_x2048_\x1b.png")])
    assert read_cells(source.read_bytes()) == [[*PAIR_B, "map_x2048_\x1b.png"]]


def test_input_over_size_limit_is_rejected(tmp_path):
    with zipfile.ZipFile(large := tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED, True, 1) as z:
        z.writestr("xl/sharedStrings.xml", bytes(65_000_000))
    with pytest.raises(InputError, match="limit is 64 MB"):
        score_to_records(large)
    repeated = write_workbook(tmp_path / "in.xlsx", entries=[HEADER, ["x" * 30_000] * 40])
    with pytest.raises(InputError, match="row 2 exceeds the limit of 1 MB"):
        score_to_records(repeated)
    replace_in_members(repeated, ("<sst ", '<!DOCTYPE sst [<!ENTITY a "b">]><sst '))
    with pytest.raises(InputError, match="document type"):
        score_to_records(repeated)


def test_output_over_cell_limit_is_rejected(tmp_path):
    source = write_csv(tmp_path / "in.csv", [(*PAIR_A, "x" * 40_000)], HEADER)
    with pytest.raises(InputError, match="32,767 characters"):
        score_to_sheet(source)
    assert list(tmp_path.iterdir()) == [source]
