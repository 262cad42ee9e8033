import csv
import tracemalloc
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kayser.analysis import absorbance
from kayser.errors import FormatError
from kayser.files.signals import DoubtError
from kayser.files.tables import spectra as table_spectra
from kayser.files.tables.image import read_table
from kayser.tile import Signal

AXIS = np.arange(1000.5, 1800, 40)
BANDS = np.exp(-(((AXIS - 1640) / 50) ** 2))
SPECTRA = np.round(0.05 + np.outer([0.5, 0.7, 0.9, 0.4, 0.6, 0.8], BANDS), 5)
NAMES = ["liver", "A", "T", "5% gel", "p 7", "last"]


def in_rows(axis=AXIS, values=SPECTRA, corner="sample", names=NAMES):
    return [[corner, *axis], *([name, *row] for name, row in zip(names, values, strict=True))]


def in_columns(axis=AXIS, values=SPECTRA, corner="Wavenumber", names=NAMES):
    return list(map(list, zip(*in_rows(axis, values, corner, names), strict=True)))


def text_of(table, marks=",.", ending="\n"):
    def spelt(cell):
        return cell if isinstance(cell, str) else str(cell).replace(".", marks[1])

    return "".join(marks[0].join(map(spelt, row)) + ending for row in table)


@pytest.fixture
def read(tmp_path):
    def read(table, stated=None, unit=None):
        text = table if isinstance(table, str) else text_of(table)
        (path := tmp_path / "spectra.csv").write_bytes(text.encode())
        return read_table(path, stated, unit)

    return read


def assert_holds(image, spectra=SPECTRA, axis=AXIS):
    np.testing.assert_allclose(image.wavenumber, axis, rtol=1e-6)
    np.testing.assert_allclose(absorbance(image)[:, 0], spectra, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "skipped", "columns"),
    [
        ("labelled/brain.csv", 1, slice(2, None)),
        ("labelled/collagen.csv", 3, slice(1, None)),
        ("emsc/MieStd1_rawSpec.csv", 1, slice(1, None)),
    ],
)
def test_real_tables_match_the_standard_library(data, name, skipped, columns):
    rows = list(csv.reader((data / name).read_text().splitlines()))
    axis = np.array(rows[0][columns], float)
    values = np.array([row[columns] for row in rows[skipped:]], float)
    order = axis.argsort()
    assert_holds(read_table(data / name, Signal.ABSORBANCE), values[:, order], axis[order])


@settings(max_examples=150)
@given(
    layout=st.sampled_from([in_rows, in_columns]),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    above=st.sampled_from([[], [["Study of 5 µm sections"], []], [["Range", 4000, 400], ["By"]]]),
    below=st.sampled_from([[], [[], ["Exported 2027-01-04"]], [["# end"]]]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    margins=st.sampled_from([([], []), ([""], []), ([], [""])]),
    order=st.sampled_from([1, -1]),
    count=st.integers(1, 6),
)
def test_the_usual_spellings_read_alike(
    read, layout, marks, above, below, ending, margins, order, count
):
    table = layout(AXIS[::order], SPECTRA[:count, ::order], names=NAMES[:count])
    table = [[*margins[0], *row, *margins[1]] for row in table]
    assert_holds(read("\ufeff" + text_of(above + table + below, marks, ending)), SPECTRA[:count])


def numbered(table, first):
    return [[number, *row] for number, row in zip(["", *range(first, 99)], table, strict=False)]


@pytest.mark.parametrize(
    "table",
    [
        [AXIS, *SPECTRA],
        np.transpose([AXIS, *SPECTRA]),
        [["# " + str(AXIS[0]), *AXIS[1:]], *SPECTRA],
        [[*row[1:], row[0]] for row in in_columns()],
        [[*row, "checked"] for row in in_columns()],
        numbered(in_rows(), 0),
        numbered(in_columns(), 0),
        numbered(in_columns(), 1),
        in_rows(corner=0, names=range(1, 7)),
        in_columns(corner=0, names=range(1, 7)),
        in_columns(corner="", names=range(6)),
        in_rows(names=range(1001, 1007)),
        in_columns(names=range(1001, 1007)),
        in_rows([f"X{band}" for band in AXIS]),
        in_columns([f'"{band:,}"' for band in AXIS]),
        in_rows(np.roll(AXIS, 5), np.roll(SPECTRA, 5, axis=1)),
        [*in_rows(), ["Mean", *SPECTRA.mean(axis=0)]],
        np.transpose([column for spectrum in SPECTRA for column in (AXIS, spectrum)]),
        [[nm, *row] for nm, row in zip(["λ (nm)", *1e7 / AXIS], in_columns(), strict=True)],
        in_columns(names=[f"{size} nm" for size in (20, 50, 100, 300, 500, 900)]),
        in_columns(1e4 / AXIS, corner="Wavelength (µm)"),
        in_columns(1e7 / AXIS, corner="nm"),
        in_rows([f"{1e4 / band} µm" for band in AXIS]),
        in_columns(values=100 * 10**-SPECTRA, names=[f"{name} (%T)" for name in NAMES]),
        [["YUNITS", "TRANSMITTANCE"], *in_rows(values=10**-SPECTRA)],
    ],
)  # fmt: skip
def test_what_programs_write_reads_alike(read, table):
    assert_holds(read(table))


def test_an_instruments_preamble_and_trailer_give_units_and_no_data(read):
    preamble = [["TITLE", "x"], ["DATE", "27/01/04"], ["XUNITS", "NANOMETERS"], ["YUNITS", "%T"]]
    preamble += [["FIRSTX", 1e7 / AXIS[0]], ["NPOINTS", len(AXIS)], ["XYDATA"]]
    numbers = np.transpose([1e7 / AXIS, 100 * 10 ** -SPECTRA[0]])
    image = read([*preamble, *numbers, [], ["[Information]"], ["Accumulation", 16]])
    assert image.region.signal is Signal.PERCENT
    assert_holds(image, SPECTRA[:1])


def test_a_workbook_gives_its_one_tab_of_spectra(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for tab in (book.create_sheet("spectra"),):
        for row in in_columns(AXIS.tolist(), SPECTRA.tolist()):
            tab.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert_holds(read_table(path, None))
    book.copy_worksheet(tab)
    book.save(path)
    with pytest.raises(FormatError, match="several tabs: 'spectra', 'spectra Copy'"):
        read_table(path, None)


@pytest.mark.parametrize("layout", [in_rows, in_columns])
def test_empty_cells_keep_their_places(read, layout):
    values = SPECTRA.astype(object)
    values[:, 0], values[2], values[3, 5], values[4] = "", "NA", "?", ""
    expected = np.where(np.vectorize(np.isreal)(values), SPECTRA, np.nan)
    assert_holds(read(layout(values=values), Signal.ABSORBANCE), expected)


@pytest.mark.parametrize(
    ("headings", "down", "across", "pixel_size_um"),
    [
        (["row", "column"], [0, 1, 2], [0, 1], None),
        (["map_y", "map_x"], [1000, 1005, 1010], [2000, 2004], None),
        (["Y (µm)", "X (µm)"], [-5, 0, 5], [3.5, 7.5], (5, 4)),
    ],
)
def test_positions_make_a_map_with_gaps(read, headings, down, across, pixel_size_um):
    places = [(2, 1), (0, 0), (1, 0), (0, 1), (2, 0)]
    rows = [[down[r], across[c], *SPECTRA[2 * r + c]] for r, c in places]
    image = read([[*headings, *AXIS], *rows])
    expected = SPECTRA.reshape(3, 2, -1).copy()
    expected[1, 1] = np.nan
    np.testing.assert_allclose(absorbance(image), expected, atol=1e-6)
    assert image.pixel_size_um == pixel_size_um


def test_a_long_line_of_positions_is_no_axis(read):
    places = [[0, n, 250 + 6.25 * n] for n in range(6)]
    image = read([["row", "column", "x_um", *AXIS], *np.hstack([places, SPECTRA])])
    assert (image.shape, image.pixel_size_um) == ((1, 6, len(AXIS)), (6.25, 6.25))
    with pytest.raises(FormatError, match="holds no spectrum"):
        read([["row", "column", "x_um", "label"], *([*place, 1] for place in places)])


def test_a_stages_jitter_is_forgiven_but_scattered_points_are_a_list(read):
    grid = 25.0 * np.indices((2, 3)).reshape(2, -1).T
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, grid.shape)
    image = read([["y", "x", *AXIS], *np.hstack([grid + jitter, SPECTRA])])
    np.testing.assert_allclose(absorbance(image), SPECTRA.reshape(2, 3, -1), atol=1e-6)
    for places in (grid[[0, 1, 2, 0, 1, 2]], [[0, 0], [1, 7], [2.5, 3], [9, 1], [4, 1e9], [7, 7]]):
        assert_holds(image := read([["y", "x", *AXIS], *np.hstack([places, SPECTRA])]))
        assert "no grid" in image.region.notes[0]


def changed(table, row, column, cell):
    table[row][column] = cell
    return table


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "holds no spectrum"),
        ("patient,age\nP1,61\nP2,47\n", "holds no spectrum"),
        ("seconds,kelvin\n10,77.1\n50,77.2\n90,77.1\n", "runs from 10 to 90"),
        (in_rows()[:1], "holds no spectrum"),
        (changed(in_rows(), 2, 3, "0.1x"), "Line 3 .* '0.1x' in column '1080.5'"),
        (changed(in_rows(), 0, 3, "1O80.5"), "Column 4 .* '1O80.5' is not a wavenumber"),
        (changed(in_rows(), 0, 3, 1040.5), "repeats or turns back near 1040.5"),
        (changed(in_columns(), 3, 2, "1_0"), "Line 4 .* '1_0' in column 'A'"),
        (changed(in_columns(), 1, 0, "10O0.5"), "Line 2 .* '10O0.5' .* a wavenumber should be"),
        (changed(in_columns(), 1, 0, ""), "Line 2 .* a wavenumber should be"),
        (changed(in_columns(), 9, 0, "#REF!"), "Line 10 .* a wavenumber should be"),
        (changed(in_columns(), 20, 0, "NaN"), "Line 21 .* a wavenumber should be"),
        (changed(in_columns(), 5, 0, "x"), "Line 6 .* a wavenumber should be"),
        (changed(in_columns(), 20, 0, "176O"), "Line 21 .* a wavenumber should be"),
        (changed(in_columns(), 5, 1, "0,5"), "Line 6 .* more cells"),
        (text_of(in_rows())[:-30], "Line 7 .* ends before column"),
        (text_of(in_columns())[:-20], "Line 21 .* ends before column"),
        (text_of(np.transpose([AXIS, SPECTRA[0]]), ",,"), "decimal marks"),
        (text_of([["cm-1", "A"], *np.transpose([AXIS, SPECTRA[0]])], ",,"), "decimal marks"),
        (np.transpose([AXIS, SPECTRA[0], AXIS + 1, SPECTRA[1]]), "several wavenumbers"),
        (in_columns(names=["Absorbance", "%T", *NAMES[2:]]), "both %t and absorbance"),
        (in_columns(names=["Kubelka-Munk"] * 6), "needs absorbance or transmittance"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_with_its_cause(read, table, message):
    with pytest.raises(FormatError, match=message):
        read(table)


@pytest.mark.parametrize("end", [0, len(AXIS)])
@pytest.mark.parametrize(
    ("axis", "strays"),
    [
        (AXIS, ["2021"]),
        (AXIS, ["X2019", "X2020", "X2021"]),
        (AXIS, ["405"]),
        (2 * AXIS[::-1] - 100, ["2021"]),
        (np.geomspace(30, 800, len(AXIS)).round() + 1000, ["2021"]),
    ],
)
def test_a_number_beside_the_bands_is_one_only_with_its_unit(read, axis, strays, end):
    def table(headings):
        values = np.insert(SPECTRA, [end] * len(strays), 1, axis=1)
        return in_rows([*axis[:end], *headings, *axis[end:]], values)

    with pytest.raises(FormatError, match="does not continue the wavenumbers"):
        read(table(strays))
    with pytest.raises(FormatError, match=r"does not continue the wavenumbers|turns back"):
        read(list(zip(*table(strays), strict=True))[1:])
    assert read(table([f"year {stray}" for stray in strays])).shape[2] == len(axis)
    bands = table([f"{stray.lstrip('X')} cm-1" for stray in strays])
    assert read(bands, Signal.ABSORBANCE).shape[2] == len(axis) + len(strays)


@pytest.mark.parametrize(
    "axis",
    [
        np.arange(2000, 1680, -16),
        np.rint(2021 - 1.93 * np.arange(20)),
        np.roll(np.arange(960, 1760, 40), -1),
        np.r_[900, np.geomspace(30, 800, 18).round() + 1000, 2000],
    ],
    ids=["from a year", "rounded", "sorted as text", "chosen"],
)
def test_whole_wavenumbers_at_the_ends_are_bands(read, axis):
    image = read(in_rows(axis.astype(int)), Signal.ABSORBANCE, "cm-1")
    assert_holds(image, SPECTRA[:, axis.argsort()], np.sort(axis))


def test_a_first_band_without_its_heading_is_noted(read):
    image = read(changed(in_rows(), 0, 1, "#REF!"))
    assert_holds(image, SPECTRA[:, 1:], AXIS[1:])
    assert image.region.notes == ("Left out column 2, which has no wavenumber.",)


@pytest.mark.parametrize("names", [NAMES, ["liver (%T)", *NAMES[1:]]])
@pytest.mark.parametrize("last", [SPECTRA[-1], 10 ** -SPECTRA[-1]])
def test_a_spectrum_of_another_signal_among_the_rest_is_named(read, names, last):
    with pytest.raises(DoubtError, match="spectrum 6 looks like"):
        read(in_columns(values=[*100 * 10 ** -SPECTRA[:-1], last], names=names))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (in_rows([f'"{at - 500:,.0f}"' for at in AXIS]), "mark for thousands"),
        (in_columns([f'"{at + 1000:,.0f}"' for at in AXIS]), "mark for thousands"),
        (in_columns(2 * AXIS, corner="Wavelength"), "--axis-unit"),
        (in_columns(corner="Raman shift (cm-1)"), "needs absorbance"),
    ],
)
def test_an_axis_that_is_not_plainly_infrared_wavenumbers_is_not_taken_for_them(
    read, table, message
):
    with pytest.raises(FormatError, match=message):
        read(table)


def test_doubt_asks_and_an_answer_settles_it(read):
    with pytest.raises(DoubtError, match="line 1 or column 1"):
        read(in_columns(corner="", names=range(1001, 1007)))
    with pytest.raises(DoubtError, match="--axis-unit"):
        read(table := in_rows(1e4 / AXIS))
    assert_holds(read(table, unit="um"))
    flat = 0.5 + 0.1 * np.sin(np.outer(range(1, 7), AXIS))
    with pytest.raises(DoubtError, match="--signal"):
        read(table := in_columns(values=flat))
    assert_holds(read(table, Signal.TRANSMITTANCE), -np.log10(flat))


@pytest.mark.parametrize("layout", [in_rows, in_columns])
def test_a_large_table_stays_out_of_memory(read, layout, monkeypatch):
    monkeypatch.setattr(table_spectra, "_IN_MEMORY_BYTES", 1000)
    axis, values = np.arange(1000, 1200), np.random.default_rng(0).random((200, 200)).round(3)
    text = text_of(layout(axis, values, names=["s"] * 200))
    read(text, Signal.ABSORBANCE)
    tracemalloc.start()
    image = read(text, Signal.ABSORBANCE)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < values.size * 4 / 2
    assert_holds(image, values, axis)


@settings(max_examples=300)
@given(
    layout=st.sampled_from([in_rows, in_columns]),
    edits=st.lists(st.tuples(st.integers(0, 999), st.text('0123456789.,;-e "\n\t#xy', max_size=3))),
    length=st.none() | st.integers(0, 999),
)
@example(layout=in_rows, edits=[(8, "e999")], length=None)
def test_damage_is_refused_or_gives_an_image_that_can_be_read(read, layout, edits, length):
    text = text_of(layout())
    for at, inserted in edits:
        text = text[:at] + inserted + text[at + 1 :]
    with suppress(FormatError):
        image = read(text[:length], Signal.ABSORBANCE)
        assert absorbance(image).shape == image.shape
        assert (np.diff(image.wavenumber) > 0).all()
