"""The spectrometer contract, on the OPUS stand-in, and the reading of real OPUS files."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.drivers.registry import driver_settings
from kayser.drivers.spectrometer.link import ask, parameter_list
from kayser.drivers.spectrometer.opus import read_single_beam
from kayser.errors import ConfigError, DeviceError
from kayser.simulators.opus import stand_in
from kayser.simulators.opus.files import opus_bytes


def scene(resolution_cm1, coadds):
    wavenumber = np.arange(800, 4000, resolution_cm1 / 2)
    return wavenumber, (coadds + wavenumber / 4000).astype(np.float32)


@pytest.fixture
def opus(tmp_path):
    with stand_in(scene, tmp_path / "Müller (lab 2)", time_scale=0) as opus:
        yield opus


def connect(opus, **changes):
    return driver_settings("spectrometer", opus.table | changes).open()


def assert_measures(spectrometer, background=False, expected=(4, 16)):
    wavenumber, beam = spectrometer.measure(background)
    np.testing.assert_allclose(wavenumber, scene(*expected)[0], atol=1e-9)
    assert beam.dtype == np.float32
    assert np.array_equal(beam, scene(*expected)[1])


def test_opening_and_identifying_measure_nothing(opus):
    with closing(connect(opus)) as spectrometer:
        assert "OPUS 8.2" in spectrometer.identify()
        spectrometer.close()
    assert set(opus.commands) == {"GET_VERSION_EXTENDED"}


def test_spectra_come_back_as_asked_and_their_files_stay_unloaded(opus):
    spectrometer = connect(opus, resolution_cm1=8, coadds=3, background_coadds=5, aperture="1.5 mm")
    assert_measures(spectrometer, background=True, expected=(8, 5))
    assert_measures(spectrometer, expected=(8, 3))
    folder = Path(opus.table["experiment"]).parent
    told = f"EXP='microscope.xpm',XPP='{folder}',RES=8,APT='1.5 mm'"
    assert opus.commands[1:] == [
        f"MeasureReference(0,{{{told},NSR=5}})",
        f"MeasureSample(0,{{{told},NSS=5}})",
        f'UNLOAD_FILE "{folder / "sample.0"}"',
        f"MeasureSample(0,{{{told},NSS=3}})",
        f'UNLOAD_FILE "{folder / "sample.1"}"',
    ]
    assert len(list(folder.glob("sample.*"))) == 2


@pytest.mark.parametrize(
    ("fault", "command", "message"),
    [
        ("garbage", "Measure", "answered MeasureSample with"),
        ("hang-up", "Measure", "answered MeasureSample with nothing"),
        ("error", "Measure", "refused MeasureSample: it could not be completed .*ID: 9"),
        ("error", "UNLOAD", "refused UNLOAD_FILE"),
        ("garbage", "UNLOAD", "answered UNLOAD_FILE"),
        ("damaged file", "Measure", "is damaged"),
        ("no single channel", "Measure", "tick Single Channel"),
    ],
)
def test_a_fault_is_named_and_the_next_point_is_good(opus, fault, command, message):
    spectrometer = connect(opus)
    opus.inject(fault, command)
    with pytest.raises(DeviceError, match=message):
        spectrometer.measure(background=False)
    assert_measures(spectrometer)


def test_a_measurement_is_never_sent_again_after_silence(opus):
    opus.inject("silence", "Measure")
    with pytest.raises(DeviceError, match=r"did not answer MeasureSample within 0\.05 s"):
        connect(opus, measure_timeout_s=0.05).measure(background=False)
    connect(opus)
    assert sum(command.startswith("Measure") for command in opus.commands) == 1


def test_opus_gone_or_another_program_in_its_place(opus):
    opus.inject("garbage")
    with pytest.raises(DeviceError, match="no other program has its port"):
        connect(opus)
    spectrometer = connect(opus)
    opus.unplug()
    with pytest.raises(DeviceError, match=r"cannot be reached .* Start OPUS"):
        spectrometer.measure(background=False)


def test_a_missing_experiment_is_found_on_opening(opus):
    with pytest.raises(DeviceError, match="whole path"):
        connect(opus, experiment="microscope.xpm")


def test_further_parameters_reach_opus_which_may_refuse_them(opus, tmp_path):
    assert_measures(connect(opus, parameters={"pth": str(tmp_path), "SNM": "core A1"}))
    assert (tmp_path / "core A1.0").is_file()
    with pytest.raises(DeviceError, match=r"name is wrong .*ID: 5"):
        connect(opus, parameters={"XYZ": 1}).measure(background=False)
    with pytest.raises(DeviceError, match=r"unknown .*ID: 2"):
        ask(opus.table["port"], "NO_SUCH_COMMAND", 10)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"experiment": "C:/O'Brien/a.xpm"}, 'cannot be sent the "\'"'),
        ({"experiment": "C:\new\\a.xpm"}, r"Write a path's \\ as /"),
        ({"experiment": "C:/100%/a.xpm"}, "cannot be sent the '%'"),
        ({"experiment": "C:/測定/a.xpm"}, "cannot be sent the '測'"),
        ({"aperture": "1,5 mm"}, "cannot be sent the ','"),
        ({"parameters": {"NSS=1,SNM": 1}}, "three letters"),
        ({"parameters": {"HFQ": float("nan")}}, "the number nan"),
        ({"parameters": {"res": 2}}, "Set `resolution_cm1`"),
    ],
)
def test_text_that_would_alter_a_command_is_refused_before_it_is_sent(opus, changes, message):
    with pytest.raises(ConfigError, match=message):
        connect(opus, **changes)
    assert opus.commands == []


@given(st.text() | st.text("ab ()=\\',{}%\r\n"))
def test_any_text_is_refused_or_stays_one_parameter(text):
    try:
        listed = parameter_list({"SNM": text, "NSS": 1})
    except ValueError:
        return
    before, inside, after = listed.split("'")
    assert (before, after) == ("{SNM=", ",NSS=1}")
    assert inside in (text, f"{text}.")
    assert not inside.endswith("\\")
    assert not set(inside) & set(",{}%\r\n")


@pytest.mark.parametrize(
    ("name", "coadds", "points", "last_cm1", "highest"),
    [
        ("file.0", 50, 4927, 9997.7209, 0.035438970),
        ("ftir_ps.0", 60, 2126, 4497.5368, 0.13848820),
        ("test_spectra.0", 64, 4819, 7498.2917, 0.17240329),
        ("BF_lo_01_soil_cal.1", 64, 1716, 3997.3968, 0.018712692),
        ("629266_1TP_A-1_C1.0", 32, 3578, 7497.9694, 0.079523630),
    ],
)
def test_real_files_agree_with_their_own_headers(data, name, coadds, points, last_cm1, highest):
    wavenumber, beam = read_single_beam(data / "opus" / name, 4, coadds)
    assert wavenumber.size == beam.size == points
    assert (wavenumber[-1], beam.max()) == pytest.approx((last_cm1, highest))


def test_a_file_measured_otherwise_than_asked_is_refused(data):
    with pytest.raises(DeviceError, match="RES = 4, not 8"):
        read_single_beam(data / "opus/file.0", 8, 50)
    with pytest.raises(DeviceError, match="NSS = 50, not 16"):
        read_single_beam(data / "opus/file.0", 4, 16)


def test_a_file_that_is_missing_cut_short_or_not_finite_is_an_error(tmp_path):
    path = tmp_path / "point.0"
    with pytest.raises(DeviceError, match="cannot be read"):
        read_single_beam(path, 64, 1)
    wavenumber, beam = scene(64, 1)
    whole = opus_bytes((wavenumber, beam), None, {"RES": 64.0})
    cut = [whole[:length] for length in range(0, len(whole) - 12, 7)]
    for content in [*cut, opus_bytes((wavenumber, beam * np.nan), None, {})]:
        path.write_bytes(content)
        with pytest.raises(DeviceError, match=r"point\.0"):
            read_single_beam(path, 64, 1)
