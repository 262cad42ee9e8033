from types import SimpleNamespace

import numpy as np
from service_support import SetClock
from support import AXIS

from kayser.daemon.night import supervisor
from kayser.daemon.night.plan import SupervisionPlan


def test_a_clock_that_jumps_ahead_excuses_no_loss_of_light(monkeypatch):
    look = SimpleNamespace(beam=np.ones(AXIS.size), axis=AXIS, frames=np.ones(1), transform=None)
    monkeypatch.setattr(supervisor, "gauge_look", lambda instrument, spot_um: look)
    duty = SimpleNamespace(
        plan=SimpleNamespace(
            supervision=SupervisionPlan(), slide=SimpleNamespace(background_um=(0, 0))
        ),
        journal=SimpleNamespace(all=lambda kind: [], add=lambda entry: None),
        host=SimpleNamespace(clock=SetClock()),
        beat=lambda: None,
    )
    watching = supervisor.Supervisor(duty, SimpleNamespace(laser=None))
    assert watching.check() is None
    look.beam = 0.7 * look.beam
    duty.host.clock.move(days=1)
    assert "fallen to 70 %" in watching.check().text
