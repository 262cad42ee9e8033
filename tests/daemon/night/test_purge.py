from night_support import night

from kayser.daemon.night.duty import Duty
from kayser.daemon.night.supervisor import Supervisor
from kayser.drivers.instrument import open_claimed
from kayser.simulators.optics import Artefacts


def test_steady_vapour_delays_the_start_but_only_a_rise_is_a_fault(tmp_path):
    with (
        night(tmp_path, artefacts=Artefacts(vapour=10), supervision={"most_vapour": 0.01}) as job,
        open_claimed(job.host.config) as instrument,
    ):
        instrument.laser.arm()
        job.virtual.exposures.elapsed_s = start_s = 5000
        supervisor = Supervisor(Duty(job.parcel.plan, tmp_path, job.host), instrument)
        supervisor.begin()
        assert 1800 < job.virtual.exposures.elapsed_s - start_s < 2400
        assert job.alerts() == ["purge", "purge"]
        assert supervisor.check() is None
        job.virtual.bench.restart_purge()
        assert supervisor.check().alert == "purge"
