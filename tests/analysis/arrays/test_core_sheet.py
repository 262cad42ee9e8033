import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.analysis.arrays.names import name_of, place_named
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.errors import FormatError

PATIENTS = {"A1": "007", "A2": "7", "B1": "=P 3", "B2": "4", "B3": "Zoë"}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "sheet.csv").write_text(text.replace("|", "\n"), "utf-8")
        return read_core_sheet(tmp_path / "sheet.csv")

    return read


def patients(sheet):
    return {entry.name: entry.patient for entry in sheet.entries}


@pytest.mark.parametrize(
    "text",
    [
        "position,patient|A1,007|A2,7|B1,=P 3|B2,4|B3,Zoë",
        "TMA 12||Case No;CORE|Zoë;b-3|007;A01|7;a 2|EMPTY;A3|=P\xa03;1B||4;B.2|Cut in May",
        "Row,Col,Sample,Patient ID|A,1,a,007|A,2,b,7|A,3,,-|B,1,c,=P 3|B,2,d,4|B,3,e,Zoë",
        "row,column,patient|1,A,007|2,A,7|1,B,=P 3|2,B,4|3,B,Zoë",
        "row,column,patient,core id|1,1,007,C1|1,2,7,C2|2,1,=P 3,C3|2,2,4,C4|2,3,Zoë,C5",
        ",1,2,3|A,007,7,|B,=P 3,4,Zoë",
        "Block 4,,,,|,ID,01,02,03|,a,007,7,NA||,b,=P 3,4,Zoë|A note,,,,",
        "TMA\tA\tB|1\t007\t=P 3|2\t7\t4|3\t-\tZoë",
        ",3,2,1,|Row B,Zoë,4,=P 3,B|Row A,(empty),7,007,A|,3,2,1,",
        "1,2,3|A,007,7,|B,=P 3,4,Zoë",
        ",1,2,3|1,007,7,|2,=P 3,4,Zoë",
    ],
)
def test_every_layout_gives_the_same_patients(read, text):
    sheet = read(text)
    assert patients(sheet) == PATIENTS
    assert (sheet.rows, sheet.columns) == (2, 3)
    assert [(e.row, e.column) for e in sheet.entries] == [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]


def test_markers_have_tissue_but_no_patient_and_a_cross_may_have_either(read):
    sheet = read(
        "position,patient,diagnosis,age|A1,,liver,|A2,Marker,,|A3,x,,|A4,P1,tumour,61|A5,,empty,"
        "|A6,-,kidney,|A7,?,,"
    )
    assert [(e.name, e.patient, e.label, e.extra) for e in sheet.entries] == [
        ("A1", "", "liver", {}),
        ("A2", "", "Marker", {}),
        ("A4", "P1", "tumour", {"age": "61"}),
        ("A6", "", "kidney", {}),
    ]
    assert sheet.unsure == ((0, 2), (0, 6))


def test_rows_may_skip_i_and_o_and_go_past_z(read):
    letters = [*"ABCDEFGHJKLMNPQRSTUVWXYZ", "AA"]
    sheet = read(",1,2|" + "|".join(f"{letter},{letter}1,{letter}2" for letter in letters))
    assert [sheet.place_of(f"{letter}2") for letter in letters] == [(r, 1) for r in range(25)]
    assert all(e.name == e.patient == sheet.name_at(e.row, e.column) for e in sheet.entries)
    with pytest.raises(FormatError, match="A1 to AA2, without I, without O"):
        sheet.place_of("I1")


@given(st.integers(0, 199), st.integers(0, 199))
def test_names_give_their_places_back(row, column):
    assert place_named(name_of(row, column).lower()) == (row, column)
    assert name_of(row, column).startswith(openpyxl.utils.get_column_letter(row + 1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("P1,P2,P3|P4,P5,P6", "no headings"),
        ("1,2,3|4,5,6|7,8,9", "no headings"),
        ("A,1,2,3|B,4,5,6|C,7,8,9", "no headings"),
        ("position,who|A1,a", "no heading 'patient'"),
        ("position,case,donor|A1,a,b", "'case' or 'donor'"),
        ("position,patient|A1,a|a01,b", "A1 on line 2 and on line 3"),
        ("position,patient|A1,a|A2,b|A,c", "Line 4 .* no position"),
        ("position,patient|A1,a|A2,b|,c", "Line 4 .* no position"),
        ("position,row,column,patient|A1,1,1,a|A2,1,3,b", "different positions"),
        ("row,column,patient|0,0,a|0,1,b", "Count rows and columns from A or 1"),
        ("position,patient|A201,a", "outside A1 to GR200"),
        ("position,patient|A1,1.23E+11", "rounded number"),
        ("position,patient|A1,", "names no patient"),
        (",1,2|A,0,5", "may mean no core"),
        (",1,2,3|A,a,b|B,c,d,e", "Line 2 .* one cell under each"),
        (",1,2|A,a,b,note|B,c,d", "Line 2 .* one cell under each"),
        (",1,2|A,a,b|,tumour,normal|B,c,d", "Line 3 .* lacks the letter"),
        (",1,2|A,a,b||,1,2|A,c,d", "one array to a sheet"),
        pytest.param("position,patient|" + "A1,a|" * 10_000, "10,000 rows", id="long"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(FormatError, match=cause):
        read(text)


def test_a_workbook_gives_ids_as_it_shows_them_and_holds_one_array(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "sheet.xlsx"
    book.active.append(["Notes on this block"])
    grid = book.create_sheet("Map")
    for row in ([None, 1, 2, 3], ["A", 7, 7.0], ["B", 1234, 190042, "08"]):
        grid.append(row)
    for cell, shown in {"B2": "000", "B3": '"P0-"00', "C3": r"00\-0000"}.items():
        grid[cell].number_format = shown
    book.save(path)
    expected = {"A1": "007", "A2": "7", "B1": "P0-1234", "B2": "19-0042", "B3": "08"}
    assert patients(read_core_sheet(path)) == expected
    book.copy_worksheet(grid)["B2"] = "another"
    book.save(path)
    with pytest.raises(FormatError, match="'Map' and 'Map Copy' differ"):
        read_core_sheet(path)
