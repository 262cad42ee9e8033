"""A client whose daemon sends nonsense, and a laser's guard whose owner does."""

from collections import Counter
from contextlib import closing, suppress

import msgspec
import pytest
from bus_support import slide
from malformed import absurd, altered, damaged, plain
from msgspec.structs import replace

import kayser
from kayser.daemon.bus import hub as hub_module
from kayser.drivers.laser.guarded import open_guarded
from kayser.drivers.laser.messages import Call
from kayser.errors import DeviceError, KayserError
from kayser.protocol.messages import Broadcast, Classes, Layer, MapUpdate
from kayser.simulators.laser import stand_in

LAYERS = {
    "classes": Layer((0, 254), "", bytes(64)),
    "amide": Layer((0, 1), "AU", bytes(64)),
    "membership-0": Layer((0, 1), "", bytes(100), by_code=True),
}
MAP = replace(
    slide(2, 8)[0],
    reset=True,
    layers={1: LAYERS},
    classes=Classes(("a",), ("#000000",), [], (), ()),
)


def spoilt(rng, message):
    if rng.random() < 0.3:
        return damaged(rng, msgspec.msgpack.encode(message))
    return msgspec.msgpack.encode(altered(rng, plain(message)))


def draw(live):
    step = 1 + max(live.status.rows, live.status.columns) // 100
    return live.reduced(step), live.reduced_classes(step), [live.layer(n, step) for n in LAYERS]


def test_a_client_gives_a_map_that_can_be_drawn_or_a_message(
    rng, scale, says, monkeypatch, record_property
):
    def reply_to(sender, reply):
        if rng.random() < spoiling:
            reply = spoilt(rng, msgspec.msgpack.decode(reply))
        real_reply_to(sender, reply)

    def fetch():
        return client.maps()

    def glance():
        with closing(client.subscribe(overview=True)) as feed:
            return [next(feed)]

    def follow():
        with closing(client.subscribe()) as feed:
            seen = [next(feed)]
            with hub._mutex:
                hub._updates.send(
                    spoilt(rng, Broadcast(hub.address.daemon, hub._sequence + 1, MAP))
                )
            hub.publish(MAP)
            hub.publish(MapUpdate("run", taught="the end"))
            for live in feed:
                seen.append(live)
                if live.taught == "the end":
                    break
            return seen

    real_reply_to, outcomes, last = hub_module.reply_to, Counter(), ""
    monkeypatch.setattr(hub_module, "reply_to", reply_to)
    monkeypatch.setattr(hub_module, "_TICK_S", 0.002)
    with hub_module.Hub() as hub, kayser.Client(timeout_s=60) as client:
        for _ in range(scale(6000, short=300)):
            hub.publish(MAP)
            way = rng.choice([fetch, glance, follow])
            spoiling = 0 if way is follow else 0.8
            try:
                list(map(draw, way()))
                outcomes["drawn"] += 1
            except KayserError as error:
                outcomes["refused"] += 1
                last = str(error) if "understood" in str(error) else last
        spoiling = 0
        assert (client.maps()[-1].labels == slide(2, 8)[1]).all()
    says(last, happened="not understood", kept="in its run folders", to_do="same release")
    record_property("wrong replies and broadcasts", str(dict(outcomes)))


def test_a_guard_that_is_sent_nonsense_turns_the_laser_off(rng, scale, says, record_property):
    for number in range(count := scale(40, short=3)):
        call = msgspec.json.encode(absurd(rng, Call))
        tune = msgspec.json.encode(Call(1, "tune", ()))
        line = [call[: rng.randrange(len(call))], tune, rng.randbytes(1 << 24)][number % 3]
        with (
            stand_in(time_scale=0, cuts_out=False, heartbeat_s=60) as device,
            closing(open_guarded(device.table)) as laser,
        ):
            laser.arm()
            laser.tune(1000, 1)
            laser.emit()
            with laser._outbox._lock, suppress(BrokenPipeError):
                laser._guard.stdin.write(line + b"\n")
                laser._guard.stdin.flush()
            assert device.wait_for(lambda: not (device.emitting or device.armed))
            with pytest.raises(DeviceError) as refusal:
                laser.arm()
        says(str(refusal.value), happened="driver failed", kept="off and disarmed", to_do="again")
    record_property("wrong lines to the laser's guard", count)
