"""Each controller's oddities: that its stand-in has them, and that its driver copes."""

import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.errors import DeviceError
from kayser.simulators.stages.mechanics import Mechanics, X
from kayser.simulators.stages.server import CONTROLLERS

SLOW = 1000


def replies(driver, text, time_scale=0, **quirks):
    """All that a new controller says to commands, which are separated by ``|``."""
    controller = CONTROLLERS[driver](Mechanics(time_scale), **quirks)
    lines = []
    for command in controller.take(text.replace("|", "\r") + "\r"):
        lines += controller.answer(command) + controller.arrivals()
    return "|".join(lines)


@pytest.mark.parametrize(("mm", "measured_s"), [(0.5, 0.159), (2, 0.303), (10, 0.655)])
def test_travel_times_are_those_reported_for_a_proscan(mm, measured_s):
    assert Mechanics().travel_s(X, 1000 * mm) == pytest.approx(measured_s, abs=0.002)


@pytest.mark.parametrize(
    ("driver", "options", "sent", "answered"),
    [
        ("prior", {}, "G 1;2||GR:3\t4|PX", "R|1,2,0|R|4"),
        ("prior", {}, "ERROR,0|NOPE|G,1,x|RIS", "0|E,5|E,4|E,44"),
        ("prior", {"speed": 130}, "SMS|SMS,0|SMS|SMS,50|SMS", "130|0|130|0|50"),
        ("prior", {"stage": False}, "RES,S|SS|LMT|ERROR,0|G,1,1", "0|0|0F|0|E,1"),
        ("prior", {}, "G,-99999,-99999|LMT|G,0,0|LMT|=|=", "R|0A|R|00|10|0"),
        ("prior", {"time_scale": SLOW}, "ERROR,0|G,9,9|$|G,1,1", "0|3|E,19"),
        ("prior", {"time_scale": SLOW}, "ERROR,0|COMP,0|GY,9|$|PX,1|I|$", "0|0|R|2|E,2|R|R|0"),
        ("prior", {"time_scale": SLOW, "early_r": False}, "COMP,0|GX,9|$,X", "0|1"),
        (
            "prior",
            {"time_scale": SLOW, "early_r": False},
            "ERROR,0|COMP,0" + "|GX,9|GX,0" * 50 + "|GX,9",
            "0|0|E,18",
        ),
        ("tango", {}, "!moa 1 2|!cal|!rm|!autostatus 0|!moa 1 2", "@@@-.|AAA-.|DDD-."),
        ("tango", {"autostatus": False}, "!moa 1 2|!dim 1 1|?pos", "1000.0000 2000.0000 0.0000"),
        ("tango", {}, "!nope|?err|?err|!err|?err|pos|?err|!moa q 1|?err", "4|4|0|7|1"),
        ("tango", {"autostatus": False}, "!cal|!rm|?lim x|!moa x -1|?err", "0.0000 114.0000|32"),
        ("tango", {"time_scale": SLOW}, "!moa 1 2|?statusaxis", "MM@-.-"),
        ("tango", {"venus": True}, "?version|?pos", ""),
        ("asi", {}, "m x=10.5 y=-25|where x y|M X|W X", ":A |:A 10.5 -25 |:A |:A 0 "),
        ("asi", {}, "M X=100|UM X=10000|W X", ":A |:A |:A -100 "),
        ("asi", {"time_scale": SLOW}, "\\|M X=99|/|\\|/", ":A |:A |B|:N-21|N"),
        ("asi", {}, "S X=99|S X?|AC X?", ":A |:A X=7.500000 |:X=50 A"),
        ("asi", {}, "NOPE|W Q|M", ":N-1|:N-2|:N-3"),
        ("asi", {}, "\xffB/|\xffA/", "N"),
    ],
)
def test_stand_ins_have_the_known_quirks(driver, options, sent, answered):
    assert replies(driver, sent, **options) == answered


WORDS = "G GX P $ SS SIS I !moa !dim !vel !cal ?pos ?lim M W S UM I ! X X=0 X? Y=-5 x z 0 1 -7 1e9"


@pytest.mark.parametrize("driver", CONTROLLERS)
@given(
    st.lists(
        st.sampled_from([*WORDS.split(), "|", "|", "|"])
        | st.binary(max_size=3).map(lambda noise: noise.decode("latin-1"))
    )
)
def test_no_input_breaks_a_stand_in(driver, words):
    clear, query, wanted = {
        "prior": ("", "VERSION", "103"),
        "tango": ("", "?version", "stand-in"),
        "asi": ("\xffA", "V", "9.2p "),
    }[driver]
    assert replies(driver, f"{' '.join(words)}|{clear}{query}").endswith(wanted)


@pytest.mark.parametrize(
    ("driver", "quirks"),
    [
        ("prior", {"early_r": True, "compatibility": False}),
        ("prior", {"early_r": False}),
        ("prior", {"unit_um": 0.04}),
        ("tango", {"dim": 0, "autostatus": False}),
        ("tango", {"dim": 9}),
        ("asi", {"x_units_per_mm": 1000}),
        ("asi", {"binary": True}),
    ],
)
def test_moves_are_true_whatever_state_the_controller_was_left_in(bench, driver, quirks):
    device = bench.device(driver, time_scale=0.1, **quirks)
    assert bench.stage(driver, device).move_to((1200, -300)) == pytest.approx((1200, -300))
    assert device.position_um() == pytest.approx((1200, -300, 0))


@pytest.mark.parametrize("two_r_on_stop", [False, True])
def test_prior_is_stopped_while_its_r_is_awaited(bench, two_r_on_stop):
    device = bench.device("prior", time_scale=SLOW, early_r=False, two_r_on_stop=two_r_on_stop)
    stage = bench.stage("prior", device)
    with ThreadPoolExecutor() as pool:
        move = pool.submit(stage.move_to, (40_000, 0))
        assert device.wait_until_moving()
        stage.stop()
        with pytest.raises(DeviceError, match="was stopped"):
            move.result()
    assert not device.moving
    assert stage.position_um() == pytest.approx(device.position_um()[:2], abs=0.5)


def test_prior_times_out_while_its_r_is_awaited(bench):
    device = bench.device("prior", time_scale=SLOW, early_r=False)
    with pytest.raises(DeviceError, match="move_timeout_s"):
        bench.stage("prior", device, move_timeout_s=0.03).move_to((40_000, 0))
    assert not device.moving


def test_prior_survives_the_reply_to_an_empty_line(bench):
    stage = bench.stage("prior", bench.device("prior"))
    stage.link.send("")
    assert stage.move_to((5, 6)) == (5, 6) == stage.position_um()


@pytest.mark.parametrize(
    ("quirks", "message"), [({"stage": False}, "has no stage"), ({"unit_um": 4}, "steps of 4 µm")]
)
def test_an_unfit_prior_is_refused(bench, quirks, message):
    device = bench.device("prior", **quirks)
    with pytest.raises(DeviceError, match=message):
        bench.stage("prior", device)
    assert device.joystick_enabled


def test_asi_line_feed_that_trails_its_reply_is_no_stray(bench):
    device = bench.device("asi")
    stage = bench.stage("asi", device)
    device.commands.clear()
    device._port.write(b"\n")  # on a real line, it comes a millisecond after the carriage return
    select.select([stage.link._port], [], [], 20)
    stage.move_to((1, 2))
    assert list(device.commands) == ["M X=10 Y=20", "/", "W X Y"]


def test_tango_that_speaks_venus_is_refused(bench):
    with pytest.raises(DeviceError, match="Venus"):
        bench.stage("tango", bench.device("tango", venus=True), reply_timeout_s=0.05)


def test_tango_that_falls_back_to_millimetres_does_not_run_away(bench):
    device = bench.device("tango")
    stage = bench.stage("tango", device)
    device.controller.values["dim"] = [2, 2, 2]
    assert (*stage.move_to((10, 20)), stage.focus_to(3)) == (10, 20, 3) == device.position_um()


@pytest.mark.parametrize("encoders", [False, True])
def test_tango_is_told_to_report_its_encoders(bench, encoders):
    device = bench.device("tango", encoders=encoders)
    bench.stage("tango", device)
    assert device.controller.values["encpos"][:2] == [encoders] * 2


def test_tango_names_the_reason_for_refusing_a_move(bench):
    stage = bench.stage("tango", bench.device("tango"))
    stage.home()
    with pytest.raises(DeviceError, match="beyond the controller's limits"):
        stage.move_to((-5, 5))
    assert stage.move_to((5, 5)) == (5, 5)
