"""Being an instrument's one owner, with its devices closed between jobs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from kayser.drivers.config import Config
from kayser.drivers.instrument import open_claimed, open_device
from kayser.drivers.planning.facts import Facts, facts_of
from kayser.drivers.safe import make_safe
from kayser.errors import DeviceError, KayserError, explain
from kayser.files.runs.journal import Event


class Owner:
    """Make one only while holding `claim_instrument`."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._facts: Facts | None = None
        self._devices = threading.Lock()

    def take_over(self, tell: Callable[[Event], None]) -> None:
        """Turn the laser off, stop the stage, and learn the facts, as far as the devices answer."""
        # Not the stage's table: `make_safe` would end the stage's owner, which is this process.
        if self.config.laser and not (report := make_safe(self.config.laser)).safe:
            tell(Event(text=str(report), alert="laser"))
        try:
            with closing(open_device(self.config, "stage")) as stage:
                stage.stop()
            self.facts()
        except (KayserError, OSError) as error:
            tell(Event(text=f"{explain(error)} Kayser will try again for a plan.", alert="device"))

    def facts(self) -> Facts:
        if self._facts is None:
            if not self._devices.acquire(blocking=False):
                raise DeviceError(
                    "No plan can be checked yet: the instrument has not answered since the daemon "
                    "started, and a job is trying to reach it. Submit again once that has ended."
                )
            try:
                return self._learn()
            finally:
                self._devices.release()
        return self._facts

    @contextmanager
    def lent(self) -> Iterator[None]:
        """To a job, which opens the devices itself."""
        with self._devices:
            if self._facts is None:
                with suppress(KayserError, OSError):  # the job will meet the fault, and report it
                    self._learn()
            yield

    def _learn(self) -> Facts:
        with open_claimed(self.config) as instrument:
            self._facts = facts_of(instrument, self.config)
        return self._facts
