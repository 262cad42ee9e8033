import csv
import datetime
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.errors import FormatError
from kayser.files.tables import workbook
from kayser.files.tables.sheet import MAX_LINE_CHARACTERS, Sheet, folded, number, sheets_in


def read(folder, content):
    (path := folder / "sheet.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return [(row.line, row.cells) for row in Sheet(path).rows()]


@given(
    rows=st.lists(
        st.lists(st.text('ab0é吨 ,;\t"', max_size=5), min_size=3, max_size=3), max_size=6
    ),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    start=st.sampled_from(["", "\ufeff"]),
)
def test_what_pythons_csv_writes_is_read_back_and_can_be_found_again(
    tmp_path, rows, separator, ending, start
):
    rows = [["one", "two", "three"], *rows]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows(
        rows
    )
    trimmed = [(line, [cell.strip() for cell in row]) for line, row in enumerate(rows, 1)]
    assert read(tmp_path, start + text.getvalue()) == [row for row in trimmed if any(row[1])]
    sheet = Sheet(tmp_path / "sheet.csv")
    some = list(sheet.rows())[::2]
    assert list(sheet.rows_at((row.line, row.position) for row in some)) == some


@given(st.text('a1,;\t" \r\n\ufeffsep=', max_size=40))
def test_any_text_is_read_or_refused(tmp_path, text):
    try:
        lines = [line for line, _ in read(tmp_path, text)]
    except FormatError:
        assert '"' in text
    else:
        assert lines == sorted(set(lines))


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("sep=;\na,b;c\n007;x,y\n", (3, ["007", "x,y"])),
        ("Spectra, 2024\nid;1800,5;1798,5\n007;0,1;0,2", (3, ["007", "0,1", "0,2"])),
        ("file,names\na,0=x; 1=y\nb,0=y; 1=x", (3, ["b", "0=y; 1=x"])),
        ("A long title\nand another\n\na,b\n,\n 007 ,\xa0x \n\n", (6, ["007", "x"])),
        ('a,b\n"two\nlines",1\n5" slide,2', (4, ['5" slide', "2"])),
        ("  a   b\n  1   2\n", (2, ["1", "2"])),
    ],
)
def test_sheets_as_people_save_them(tmp_path, text, last):
    rows = read(tmp_path, text)
    assert rows[-1] == last
    assert not rows[0][1][0].startswith("sep=")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("é,b".encode("cp1252"), "Save it as UTF-8"),
        ("a,b".encode("utf-16-le"), "Save it as UTF-8"),
        (b'a,b\n1,"x\n2,y\n', "Line 2 .* quote"),
        (b'a,b\n1,"x\n2,y\n3,z"\n', "Line 2 .* quote"),
        pytest.param(b"a" * (MAX_LINE_CHARACTERS + 1), "Line 1 .* limit", id="long"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(FormatError, match=message):
        read(tmp_path, content)


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"))
def test_a_number_has_a_decimal_point_or_comma(value, mark):
    assert number(repr(value).replace(".", mark)) == value


@pytest.mark.parametrize("cell", ["", "1_0", "1,000.5", "nan", "1 2", "-", "1e"])
def test_other_cells_are_not_numbers(cell):
    assert number(cell) is None


def test_folding_removes_what_cannot_be_seen():
    assert folded(" Ｐ\u200b1\xa0 É") == folded("p1 e\u0301")


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Cohort"
    for row in ([], [None, " id ", "day"], [], [0.25, 7, datetime.datetime(2024, 3, 1), "007"]):
        book.active.append(row)
    book.active["B4"].number_format = "000"
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_a_workbook_reads_as_it_is_shown(book):
    (sheet,) = sheets_in(book)
    rows = list(sheet.rows())
    assert [row[:2] for row in rows] == [
        (2, ["", "id", "day"]),
        (4, ["0.25", "007", "2024-03-01", "007"]),
    ]
    assert list(sheet.rows_at([(rows[1].line, rows[1].position)])) == rows[1:]


@pytest.mark.parametrize(("limit", "value"), [("MAX_CELLS", 5), ("MAX_ROWS", 3)])
def test_a_workbook_with_too_many_cells_is_refused(book, monkeypatch, limit, value):
    monkeypatch.setattr(workbook, limit, value)
    with pytest.raises(FormatError, match="over the limit"):
        list(sheets_in(book)[0].rows())


def test_a_small_workbook_that_unpacks_to_too_much_is_refused(book, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1 << 20)
    with zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(1 << 20))
    with pytest.raises(FormatError, match="unpacks to more"):
        sheets_in(book)


@pytest.mark.parametrize(("name", "message"), [("cut.xlsx", "damaged"), ("old.xls", "as .xlsx")])
def test_other_workbooks_are_refused(book, name, message):
    (path := book.with_name(name)).write_bytes(book.read_bytes()[:900])
    with pytest.raises(FormatError, match=message):
        sheets_in(path)
