import csv
import gzip
import io
import json
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from funny_runtime import InputError
from funny_runtime.tables.readers.detection import open_table
from table_helpers import format_csv, read_cells, read_edits, read_table

CLEAN = 'original,edit\n"Café <votes/>, again",None\nMayor <resigns/>,007\n'
OBJECTS = [
    {"original": "Café <votes/>, again", "edit": "None"},
    {"edit": "007", "original": "Mayor <resigns/>", "note": [1]},
]
LAYOUTS = [
    {"original": "Cat <bites/> man", "edit": "marries"},
    {"original": "Cat bites man", "edited": "Cat marries man"},
    {"original": "Cat bites man", "replaced": "bites", "edit": "marries"},
]


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",None", ' ,"None" ').replace(",007", ', "007"'),
        'original,edit,"my\nnote"\n"Café <votes/>, again",None,\nMayor <resigns/>,007,\n',
        CLEAN.replace("None", "None,").replace("007", "007,"),
        CLEAN.replace("\n", "\n\n,\n  \n"),
        'My "best, headlines\n\n' + CLEAN,
        '"Unclosed title\n' + CLEAN,
        CLEAN.replace("original,edit", " ORIGINAL ,Edit"),
        CLEAN.replace(", again", ",\r\nagain"),
        "original;edit\nCafé <votes/>, again;None\nMayor <resigns/>;007\n",
        "sep=;\noriginal;edit\nCafé <votes/>, again;None\nMayor <resigns/>;007\n",
        "edit\tnote\toriginal\nNone\t\tCafé <votes/>, again\n007\ta;b\tMayor <resigns/>\n",
        'edit, original\nNone, "Café <votes/>, again"\n007, Mayor <resigns/>\n',
        'original,edited\n"Café votes, again","Café None, again"\nMayor resigns,Mayor 007\n',
        'original,replaced,edit\n"Café votes, again",VOTES,None\nMayor resigns,resigns,007\n',
        gzip.compress(CLEAN.encode(), mtime=0),
        "\n" * 60 + ",,\n" * 60 + CLEAN,
        CLEAN.replace("\nMayor", "\noriginal,edit\nMayor"),
        CLEAN.replace("edit\n", "edit" + "," * 16_000 + "\n"),
        '"original"\t"edit"\n"1"\t"Café <votes/>, again"\t"None"\n"x"\t"Mayor <resigns/>"\t"007"\n',
        "original\tedit\n4\tCafé <votes/>, again\tNone\n9\tMayor <resigns/>\t007\n",
        "\n\n".join(map(json.dumps, OBJECTS)),
        gzip.compress("\r\n".join(map(json.dumps, OBJECTS)).encode("utf-8-sig"), mtime=0),
        json.dumps(OBJECTS),
        f"```csv\n{CLEAN}```\n",
        f"```json\n{json.dumps(OBJECTS, indent=1)}\n```",
        "// [draft\n" + "".join(json.dumps(item) + ",\n" for item in OBJECTS),
        json.dumps(OBJECTS, indent=2),
        "".join(json.dumps(item, indent=2) for item in OBJECTS),
    ],
    ids=lambda variant: repr(variant)[:40],
)
def test_variant_gives_edits_of_clean_file(variant):
    assert read_edits(variant) == [
        ("Café ", "votes", "None", ", again"),
        ("Mayor ", "resigns", "007", ""),
    ]


def test_encoding_and_column_names_are_configurable():
    assert read_edits(CLEAN.encode("utf-16"), encoding="utf-16") == read_edits(CLEAN)
    renamed = CLEAN.replace("original,edit", "Head Line,word")
    assert read_edits(renamed, original="headline", edit="word") == read_edits(CLEAN)


NOTE_PARTS = ["a", "é", " ", ",", ";", "\t", '"', "'", "\\", "\r", "\n", "Dog naps,Dog votes,x"]
NOTES = st.lists(st.sampled_from(NOTE_PARTS), max_size=8).map("".join)


@pytest.mark.parametrize("layout", LAYOUTS, ids=",".join)
@settings(max_examples=150)
@given(
    data=st.data(),
    notes=st.lists(st.tuples(NOTES, NOTES), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_writer_output_is_read_cell_for_cell(layout, data, notes, delimiter, quoting):
    header = data.draw(st.permutations([*layout, "note, free text", " remark"]))
    records = [layout | {"note, free text": first, " remark": second} for first, second in notes]
    rows = [[record[name] for name in header] for record in records]
    table, actual = read_table(format_csv([header, *rows], delimiter=delimiter, quoting=quoting))
    assert table.header == header
    assert [(row.cells, row.error) for row in actual] == [(row, None) for row in rows]


MARKED_CELLS = st.lists(st.sampled_from([*NOTE_PARTS, "<b/>"]), max_size=6).map("".join)


@given(st.lists(st.tuples(MARKED_CELLS, MARKED_CELLS), max_size=5), st.sampled_from(",;\t"))
def test_markers_do_not_affect_record_boundaries(rows, delimiter):
    _, actual = read_table(format_csv([("original", "edit"), *rows], delimiter=delimiter))
    assert [row.cells for row in actual] == [list(row) for row in rows if "".join(row).strip()]


FRAGMENTS = st.sampled_from(["a", "<b/>", ",", '"', "\\", " ", "\r", "\n", "\0"])


@given(st.binary() | st.lists(FRAGMENTS).map("".join).map(str.encode))
def test_arbitrary_bytes_give_full_width_rows_or_input_error(content):
    try:
        table, rows = read_table(b"original,edit\n" + content)
    except InputError:
        return
    assert all(len(row.cells) == len(table.header) for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        'id,note,original,edit\n1,"Dear Al, Bo, Cy\nsee this, please",Cat <bites/> man,marries\n',
        'id,original,edit\n1,"Cat\nbites, then <flees/>",marries\n',
        'original,edit\n"Cat\n<bites/>, then flees",marries\n',
        'original,edit\n"Cat <bites/>, then\nflees",marries\n',
        'note,original,edit,remark\n"a\nb",Cat <bites/> man,marries,"c\nd"\n',
        'original,edit,note,code\nCat <bites/> man,marries,"Dear all, ",  7\n',
        'original,edited,note\nCat naps,Cat votes,"See:\nDog naps,Dog votes,x"\n',
        'original,edit,note\nCat <naps/>,votes,"he wrote \\""\nend"\n',
        'original,edit,note\nCat <naps/>,votes,"D:\\\\x, y\\\\"\n',
        "original, edit, note\nCat <naps/>, votes,  indented\n",
    ],
)
def test_valid_record_matches_csv_module(content):
    _, expected = csv.reader(io.StringIO(content))
    assert read_cells(content) == [expected]


@pytest.mark.parametrize("row_count", [0, 1, 300])
def test_quoted_cell_containing_marked_row_is_kept_and_rejected(row_count):
    note = "check\n" + "Judge <rules/>,sings,\n" * row_count + "Farmers <march/>,waltz,9"
    _, rows = read_table(f'original,edit,note\nBank <lends/>,naps,"{note}"\nCat <naps/>,x,y\n')
    assert [row.cells[2] for row in rows] == [note, "y"]
    assert "ambiguous: line 3 " in rows[0].error
    assert rows[1] == (row_count + 4, ["Cat <naps/>", "x", "y"], None)


def test_multiline_record_of_wrong_width_stays_one_row():
    (row,) = read_table('original,edit,note\nCat <naps/>,x,"a\nb,c,d",extra\n')[1]
    assert (row.cells[2], "4 cells" in row.error) == ("a\nb,c,d,extra", True)


@pytest.mark.parametrize("row_count", [0, 1, 300])
@pytest.mark.parametrize("last_note", ["fine", '"a" b'])
def test_unclosed_quote_is_text(row_count, last_note):
    rows = [
        ["Bank <lends/>", "naps", '"check this'],
        *[["Judge <rules/>", "sings", ""]] * row_count,
        ["Farmers <march/>", "waltz", last_note],
    ]
    assert read_cells("\n".join(map(",".join, [["original", "edit", "note"], *rows]))) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [["Bank <lends/>", "naps"], ['"Not me, says <judge/>', "duck"]],
        [['"Rents" <rise/>, says "judge"', "dance"], ['"Fake" <news/>', 'size 9"']],
    ],
)
def test_quotes_in_unquoted_tsv_are_text(rows):
    assert read_cells("\n".join(map("\t".join, [["original", "edit"], *rows]))) == rows


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (r'"Judge calls it \"odd\", <twice/>",hat', 'Judge calls it "odd", <twice/>'),
        (r'"A <pie/> of 9\"",hat', 'A <pie/> of 9"'),
        (r'"A 9\", <pie/> in C:\tmp",hat', 'A 9", <pie/> in C:\\tmp'),
        (r'"A <pie/> in C:\",hat', "A <pie/> in C:\\"),
        ('"An \\"odd\\"\n<pie/>",hat', 'An "odd"\n<pie/>'),
        ('"Rents" <rise/> says "judge","hat"', '"Rents" <rise/> says "judge"'),
    ],
)
def test_nonstandard_quoting_uses_fallback(line, expected):
    rows = read_cells(f"original,edit\n{line}\nBank <lends/>,naps\n")
    assert rows == [[expected, "hat"], ["Bank <lends/>", "naps"]]


def test_r_row_names_are_detected_from_one_row():
    content = '"original","edit","note"\n"1","Cat <naps/>","votes","a \\"b\\", c"\n'
    assert read_cells(content) == [["1", "Cat <naps/>", "votes", 'a "b", c']]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"Judge calls it "odd" <twice/>",hat', "must be doubled"),
        ('"Judge <rules/>, again"', "1 cells"),
        ("10,000 <march/>,waltz", "3 cells"),
        ('"Rents", <rise/> again,hat', "3 cells"),
    ],
)
def test_malformed_row_is_rejected(line, message):
    (error,) = read_cells(f"original,edit\n{line}\n")
    assert isinstance(error, str)
    assert message in error


def test_row_of_wrong_width_keeps_text_and_line_number():
    _, rows = read_table('title\noriginal,edit\n"a\n<b/>",c\n\nd,e,f\ng\n')
    assert [(row.line_number, row.cells, bool(row.error)) for row in rows] == [
        (3, ["a\n<b/>", "c"], False),
        (6, ["d", "e,f"], True),
        (7, ["g", ""], True),
    ]


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "json"])
def test_rows_span_block_and_chunk_boundaries(file_format):
    header = ["original", "edit", "note"]
    rows = [[f"Bank <lends/> {n}", "naps", f'é\r\n"{n}' * (n % 200)] for n in range(3000)]
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    content = {
        "csv": format_csv([header, *rows]),
        "jsonl": "\n".join(map(json.dumps, objects)),
        "json": json.dumps(objects),
    }[file_format]
    assert len(content) > 2_000_000
    assert read_cells(content) == rows


def test_large_cell_is_read_without_changing_field_size_limit():
    limit = csv.field_size_limit()
    rows = [["Cat <naps/>", "votes", note * 100_000] for note in ("a, b", "a\n")]
    assert read_cells(format_csv([["original", "edit", "note"], *rows])) == rows
    assert csv.field_size_limit() == limit


def test_wide_header_gives_small_chunks(tmp_path):
    (path := tmp_path / "in.csv").write_text(
        "original,edit" + "," * 16_000 + "\n" + "<a/>,b\n" * 40
    )
    with open_table(path) as table:
        sizes = list(map(len, table.iter_chunks()))
    assert (sum(sizes), max(sizes) < 20) == (40, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("original,word\na,b\n", "column is missing.*original,replaced,edit.*original, word"),
        ("original,edit,Edit\n", "2 columns named 'edit'"),
        ('original,edit\na,b\n"c,d,e\nf,g\n', "line 3: a quote"),
        ('original,edit\n"' + "a,b\n" * 300_000, "line 2: a quote is not closed within"),
        ("original,edit\n" + "a" * 1_000_001, "line 2 is longer"),
        (b"\xd0\xcf\x11\xe0rest", "xls workbook"),
        (lzma.compress(CLEAN.encode()), "compressed with xz"),
        ("original,edit" + "," * 100_000, "limit of 100,000"),
        ('original,edit\nCat <bites/> man,"marr', "line 2: a quote"),
        (CLEAN.encode("cp1252"), "line 2 is not valid utf-8; set `encoding`"),
        (b"original,edit\r\n" + b"<a/>,b\r\n" * 140_000 + b"\xe9,b", "line 140002 is not valid"),
        (CLEAN.encode("utf-16"), "line 1 .*`encoding`"),
        ("original,edit\n".encode("utf-16-le"), "line 1 .*`encoding`"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "gzip file is corrupt"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_unreadable_file_raises_with_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content)
