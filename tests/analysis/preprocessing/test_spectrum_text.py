import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.analysis.preprocessing.spectrum_text import read_spectrum
from kayser.errors import FormatError


def test_a_spectrum_as_an_instrument_saves_it(data):
    path = data / "reference/ftir_pva_without_header.csv"
    np.testing.assert_allclose(read_spectrum(path), np.loadtxt(path, delimiter=",").T, rtol=1e-7)


@given(
    values=st.lists(st.floats(-10, 10, width=32), min_size=2, max_size=20),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    heading=st.sampled_from(["", "\ufeff", "cm-1,A\n", "# 3 scans\n\nSample 2\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    order=st.sampled_from([1, -1]),
)
def test_the_usual_spellings_read_alike(tmp_path, values, marks, heading, ending, order):
    axis = 1000.5 + np.arange(len(values))
    rows = (f"{x}|{y!r}" for x, y in zip(axis[::order], values[::order], strict=True))
    text = ending.join(rows).replace(".", marks[1]).replace("|", marks[0])
    (path := tmp_path / "spectrum.csv").write_bytes((heading + text).encode())
    np.testing.assert_array_equal(read_spectrum(path), [axis, values])


def test_the_axis_may_be_the_second_column(tmp_path):
    (path := tmp_path / "spectrum.txt").write_text("0.1 1004\n0.3 1002\n0.2 1000")
    np.testing.assert_allclose(read_spectrum(path), [[1000, 1002, 1004], [0.2, 0.3, 0.1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no spectrum"),
        (b"1000,1\n1002,1e999", "no value at 1002"),
        (b"1000,1\n1002,nan", "no value at 1002"),
        (b"1000,5,0,1\n1002,5,0,2", "Line 1 .* decimal marks"),
        (b"1000,0.1,0.2\n1002,0.1,0.3", "holds 2 spectra"),
        (b"cm-1,%T\n1000,91\n1002,92", "Convert it to absorbance"),
        (b"1000,1\n1002,1\n1001,1", "turns back"),
        ("1000,1\n1002,1".encode("utf-16"), "UTF-8"),
    ],
)
def test_anything_else_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "spectrum.csv").write_bytes(content)
    with pytest.raises(FormatError, match=message):
        read_spectrum(path)
