import csv
import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kayser import KayserError
from kayser.analysis.training.data.labelled import Origin
from kayser.analysis.training.data.reading import read_labelled
from kayser.analysis.training.data.spellings import identity


@pytest.fixture
def table(tmp_path):
    def read(text, **options):
        (path := tmp_path / "table.csv").write_bytes(text.encode())
        return read_labelled([path], **options)

    return read


@pytest.fixture
def with_columns(table):
    """A table with these text columns, given as lines, before two bands."""

    def read(header, *rows, **options):
        return table(
            "\n".join([f"{header},1000,1002", *(f"{row},0.1,0.2" for row in rows)]), **options
        )

    return read


def spectra(table):
    return table.read(np.arange(len(table.labels)))


@pytest.mark.parametrize(("name", "texts", "skip"), [("brain", 2, 1), ("collagen", 1, 3)])
def test_the_real_tables_read_as_numpy_reads_them(data, name, texts, skip):
    path = data / f"labelled/{name}.csv"
    rows = np.array([row for row in csv.reader(path.read_text().splitlines()[skip:]) if row])
    table = read_labelled([path])
    np.testing.assert_array_equal(spectra(table)[:, ::-1], rows[:, texts:].astype(np.float32))
    assert table.labels == rows[:, texts - 1].tolist()
    assert [o.patient for o in table.origins] == (rows[:, 0].tolist() if texts == 2 else [""] * 731)
    assert table.notes == ()
    assert table.wavenumber[-1] == pytest.approx(1801, abs=0.5)


@given(
    values=arrays(np.float32, (4, 3), elements=st.floats(-2, 2, width=32) | st.just(np.nan)),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
    heading=st.sampled_from(["{}", "X{}", "{} cm-1", "{} (cm⁻¹)", '"{}"', " {} "]),
    title=st.sampled_from(["", "\ufeff", "Colon, 2024\n\n", "File|all\nRange|1800|900\n"]),
    missing=st.sampled_from(["", "NA", "NaN", "?", "#N/A", "inf"]),
    order=st.permutations(range(6)),
    rows=st.sets(st.integers(0, 3)),
)
def test_the_usual_spellings_read_alike(table, values, marks, heading, title, missing, order, rows):
    lines = [["Patient ID", "CLASS", "", *(heading.format(n) for n in (998.5, 1240, 1650.25))]]
    for index, spectrum in enumerate(values.tolist()):
        lines.append([f"00{index // 2}", "ab"[index % 2], "", *map(repr, spectrum)])
    text = title + "\r\n".join("|".join(line[column] for column in order) for line in lines)
    found = table(text.replace(".", marks[1]).replace("|", marks[0]).replace("nan", missing))
    assert found.wavenumber.tolist() == [998.5, 1240, 1650.25]
    assert found.labels == list("abab")
    assert [origin.patient for origin in found.origins] == ["000", "000", "001", "001"]
    np.testing.assert_array_equal(found.read(np.array(sorted(rows), np.intp)), values[sorted(rows)])


@pytest.mark.parametrize(
    "header",
    [
        "type,kind,1000,1002,1004\nd,d,c,c,c\nmeta,class,,,ignore",
        "mD#type,cD#kind,1000,1002,iC#1004",
    ],
)
def test_oranges_flag_names_the_label(table, header):
    found = table(f"{header}\nx,a,1,2,3\nx,b,4,?,6")
    assert found.labels == ["a", "b"]
    np.testing.assert_array_equal(spectra(found), [[1, 2], [4, np.nan]])


def test_a_workbook_is_read_from_its_one_tab_of_data(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Measured in March"])
    tab = book.create_sheet("Spectra")
    for row in (["label", 1002, 1000.5], ["a", 0.5, 0.25], ["b", 1], ["c", 2, 3]):
        tab.append(row)
    book.save(path := tmp_path / "table.xlsx")
    np.testing.assert_array_equal(
        read_labelled([path]).read(np.array([1, 2])), [[np.nan, 1], [3, 2]]
    )
    book.copy_worksheet(tab)
    book.save(path)
    with pytest.raises(KayserError, match="'Spectra' and 'Spectra Copy'"):
        read_labelled([path])


def test_unlabelled_rows_are_left_out_and_a_repeated_header_is_no_spectrum(table):
    found = table("class,1000,1002\nTumour,1,2\nNA,3,4\n# more\nclass,1000,1002\n TUMOUR. ,5,6")
    assert found.labels == ["Tumour", "Tumour"]
    assert spectra(found).tolist() == [[1, 2], [5, 6]]
    assert found.notes == ("Left out 1 of 3 rows for having no label; the first is on line 3.",)


def test_a_band_that_lost_its_heading_is_noted(table):
    assert "column number 3" in table("class,1000,,1004\na,1,0.5,2").notes[0]


def test_every_part_of_an_origin_is_read_and_spelled_alike(with_columns):
    found = with_columns(
        "Subject,label,core,slide,date,instrument,mode",
        "P1,a,A1,S1,2024-03-14 09:00,Cary,ATR",
        " p1,a,a1,s1,14/3/2024,cary,atr",
    )
    origin = Origin(
        patient="P1", core="A1", slide="S1", day="2024-03-14", instrument="Cary", mode="ATR"
    )
    assert found.origins == [origin, origin]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1 March 2024", "2024/3/1", "20240301", "01-Mar-24"], ["2024-03-01"] * 4),
        (
            ["03/01/2024", "3/14/24 2:00 PM", "2024-03-01"],
            ["2024-03-01", "2024-03-14", "2024-03-01"],
        ),
        (["1.2.2024", "01.02.2024", "2.1.2024", ""], ["1.2.2024", "1.2.2024", "2.1.2024", ""]),
        (["Day 1", "day01", "Day 2"], ["Day 1", "Day 1", "Day 2"]),
    ],
)
def test_one_day_is_one_day_however_it_is_spelled(with_columns, cells, days):
    found = with_columns("label,day", *(f"a,{cell}" for cell in cells))
    assert [origin.day for origin in found.origins] == days


@given(st.integers(0, 999), st.integers(0, 999), st.sampled_from(["P{}", "p-{:03}", " P_{:04} "]))
def test_an_id_keeps_its_identity_and_no_other(one, other, spelling):
    assert (identity(spelling.format(one)) == identity(f"P{other}")) == (one == other)
    assert identity(spelling.format(one)) == identity(f"P{one}")


def test_options_choose_columns_in_any_letter_case(with_columns):
    table = "class,type,sample,case", "a,x,1,5", "b,y,1,6"
    found = with_columns(*table, label="TYPE", group="Case")
    assert (found.labels, [o.patient for o in found.origins]) == (["x", "y"], ["5", "6"])
    assert with_columns(*table, label="class", group="").origins == [Origin()] * 2


def test_patients_are_taken_over_the_samples_within_them(with_columns):
    found = with_columns("label,sample,patient_no", "a,1,P", "a,2,P")
    assert [origin.patient for origin in found.origins] == ["P", "P"]


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        (["label,MRN,x", "a,11,1", "a,11,2", "b,12,1"], "but column 'MRN' could"),
        (["label,file", "a,P1_1.spc", "a,P1_2.spc"], "but column 'file' could"),
        (["label,core", "a,A1", "a,A1", "b,A2"], "but column 'core' could"),
        (["label,sample,MRN", "a,1,k", "a,1,k", "a,2,k", "a,3,l", "a,4,m"], "'sample' was .*'MRN'"),
        (["label,sample", "a,1", "a,2"], "differs on every row"),
    ],
)
def test_a_possible_leak_is_noted(with_columns, lines, note):
    (found,) = with_columns(*lines).notes
    assert re.search(note, found)
    assert with_columns(*lines, group="").notes == ()


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["label,type", "a,b"], {}, "'label' or 'type'. Choose with --label"),
        (["label,sample,case", "a,1,2"], {}, "'sample' or 'case'. Choose with --group"),
        (["label,sample,patient", "a,1,P", "a,1,Q"], {}, "Choose with --group"),
        (["kind,who", "a,1"], {}, "--label COLUMN. .* 'kind', 'who'"),
        (["label,who", "a,1"], {"group": "patient"}, "no column 'patient'. .* 'label', 'who'"),
        (["label", "a"], {"group": "label"}, "both label and patient"),
        (["label", "a"], {"names": {"0": "a"}}, "Omit --annotations and --names"),
        (["label", "?"], {}, "no row with a label"),
        (["label,patient", "a,1", "a,NA"], {}, "Line 3 .* no patient"),
        (["label,patient", "a,007", "a,7"], {}, "both '007' and '7'"),
        (["label,patient", "a,7.0", "a,7"], {}, "both '7.0' and '7'"),
        (["label,patient", "a,P-7", "a,p7"], {}, "both 'P-7' and 'p7'"),
        (["label,date", "a,01/02/2024", "a,2024-02-01"], {}, "day or the month .*'01/02/2024'"),
        (["label,date", "a,13/02/2024", "a,02/13/2024"], {}, "day or the month"),
        (["label,date", "a,45323", "a,2024-02-01"], {}, "'45323' among its dates"),
    ],
)
def test_columns_that_leave_doubt_are_refused(with_columns, lines, options, message):
    with pytest.raises(KayserError, match=message):
        with_columns(*lines, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("class,1000,1002\n\na,1,high", "Line 3 .* 'high' in column '1002'"),
        ("class,1000,1002\na,1,1_0", "Line 2 .* '1_0'"),
        ("class,1000,1002\na,0,1,0,2", "Line 2 .* more cells"),
        ("class,1000,1002\na,1,2\nb,1", "Line 3 .* ends before column '1002'"),
        ("class,1000,1002,1000\na,1,2,3", "repeats"),
        ("class,1000,1002,1004x\na,1,2,3", "'1004x' .* not a wavenumber"),
        ("class,5.5,6.0,6.5\na,1,2,3", "5.5 to 6.5, which cannot be"),
        ("class,X1,X2,X3\na,1,2,3", "1 to 3, which cannot be"),
        ("cm-1,a,b\n1800,0.1,0.2\n1798,0.1,0.2", "one spectrum in each row"),
        ("class,1000,1002\na,95,60", "per cent transmittance"),
    ],
)
def test_anything_else_is_refused_with_its_cause(table, text, message):
    with pytest.raises(KayserError, match=message):
        table(text)


def test_real_spectra_as_transmittance_are_refused(data, table):
    real = read_labelled([data / "labelled/collagen.csv"])
    rows = [real.wavenumber, *10 ** -real.read(np.arange(0, 700, 70))]
    with pytest.raises(KayserError, match="look like transmittance"):
        table("\n".join(",".join(["class", *map(str, row)]) for row in rows))


def test_a_table_that_changes_is_not_read_on(table):
    first = table("class,1000,1002\na,1,2")
    table("class,1000,1002\nlonger,3,4")
    with pytest.raises(KayserError, match="changed"):
        spectra(first)
