"""`kayser serve`: it owns an instrument, works through its queue, and watches folders."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Self

import filelock

from kayser.daemon.alerts import Alerts
from kayser.daemon.awake import Vigil
from kayser.daemon.bus.desk import explain_discreetly
from kayser.daemon.bus.hub import Hub
from kayser.daemon.night.duty import Interrupted
from kayser.daemon.night.host import Clock, Host
from kayser.daemon.night.job import run_night
from kayser.daemon.notify import Notifier
from kayser.daemon.service.bulletin import Bulletin
from kayser.daemon.service.clock_jumps import ClockJumps
from kayser.daemon.service.commands import Commands
from kayser.daemon.service.jobs import Attempt, Job
from kayser.daemon.service.owner import Owner
from kayser.daemon.service.running import RunJob, report_on, work
from kayser.daemon.service.schedule import Schedule
from kayser.daemon.service.sequels import as_submission
from kayser.daemon.service.settings import Settings, settings_of
from kayser.daemon.service.store import Store
from kayser.daemon.service.submission import submit
from kayser.daemon.service.warming import warm_kernels
from kayser.daemon.service.watches import LastingWatch
from kayser.drivers.config import Config
from kayser.drivers.safe import claim_instrument, clear_halt, is_halted
from kayser.errors import DaemonError, KayserError
from kayser.files.durable import make_folder
from kayser.files.home import private_folder
from kayser.files.runs.journal import Ended, Event, journal_of
from kayser.protocol.night import RedoCores, ScanRegion
from kayser.protocol.service import Answer, Steer, Submit

_TICK_S = 0.5
_LOOP_LIMIT_S = 120  # this and the next pass without progress before the watchdog goes unfed
_WORK_LIMIT_S = 15 * 60


class Server:
    """Entering claims the instrument, recovers the queue and binds; `run` does the work."""

    def __init__(
        self,
        config: Config | Path | Settings,
        *,
        clock: Clock | None = None,
        run_job: RunJob = run_night,
    ) -> None:
        self.settings = config if isinstance(config, Settings) else settings_of(config)
        self._clock, self._run_job = clock or Clock(), run_job
        self._owner = Owner(self.settings.instrument) if self.settings.instrument else None
        self._watches = [LastingWatch(table, self.settings) for table in self.settings.watches]
        self._wake: SimpleQueue[None] = SimpleQueue()  # unlike an event, safe in a signal handler
        self._stopping = False
        self._threads: list[threading.Thread] = []
        self._fault: BaseException | None = None
        self._vigil = Vigil("A measurement is under way, or due")
        self._jumps = ClockJumps()
        self._trouble = ""

    def __enter__(self) -> Self:
        settings, owner = self.settings, self._owner
        with ExitStack() as stack:
            self._notifier = stack.enter_context(Notifier())
            if owner:
                stack.enter_context(claim_instrument(stage := owner.config.table("stage")))
            alerts = stack.enter_context(Alerts(settings.serve.alert_command))
            early: list[Event] = []
            if owner:  # before anything else can fail
                owner.take_over(early.append)
                make_folder(settings.runs)
            store = self._open_store(stack)
            instrument = owner.config.microscope.instrument if owner else ""
            offered = "" if settings.demo else instrument  # to commands that name no daemon
            self.hub = stack.enter_context(Hub(service=settings.name, instrument=offered))
            self._bulletin = Bulletin(self.hub, alerts, self._notifier, instrument, self._watches)
            self._tell = self._bulletin.tell
            self._schedule = Schedule(store, self._clock, settings.zone, settings.runs, self._tell)
            self._commands = Commands(self._schedule)
            self.hub.on_command(Submit, self.submit)
            self.hub.on_command(Steer, self._steer)
            self.hub.on_command(ScanRegion, self._add_sequel)
            self.hub.on_command(RedoCores, self._add_sequel)
            self._bulletin.recall_alerts(self._schedule)
            for event in early:
                self._tell(event)
            self._schedule.recover(halted=owner is not None and is_halted(stage))
            if owner:
                clear_halt(stage)
            self._bulletin.publish(self._schedule)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def stop(self) -> None:
        """From any thread, or a signal handler. The running job goes on at the next start."""
        self._stopping = True
        self._wake.put(None)

    def run(self, warm: bool = False) -> None:
        """Until `stop`, and until the running job has let go of the devices.

        With `warm`, it has the kernels compiled before it starts any work or reports ready.
        """
        try:
            self._spawn(
                "the sockets", _LOOP_LIMIT_S, partial(self.hub.attend, lambda: self._stopping)
            )
            if warm:
                warm_kernels(lambda: self._stopping)
            for watch in self._watches:
                self._spawn("a watch", _WORK_LIMIT_S, partial(watch.run, self.hub, self._tell))
            with self._notifier.worker("the scheduler", _LOOP_LIMIT_S) as beat:
                self._notifier.ready()
                while not self._stopping:
                    beat()
                    self._notice_clock()
                    self._tick(self._advance)
                    self._stay_awake()
                    with suppress(Empty):
                        self._wake.get(timeout=_TICK_S)
        finally:
            self.stop()
            self._tick(self._schedule.interrupt)
            for watch in self._watches:
                watch.stop()
            for thread in self._threads:
                thread.join()
            self._tick(self._schedule.follow)
            self._vigil.keep(False)
        if self._fault:
            raise DaemonError(f"The daemon has stopped. {explain_discreetly(self._fault)}")

    def _open_store(self, stack: ExitStack) -> Store:
        path = (self.settings.demo or private_folder("queues")) / f"{self.settings.name}.sqlite"
        lock = filelock.FileLock(path.with_suffix(".lock"), blocking=False, thread_local=False)
        try:
            stack.enter_context(lock)
        except filelock.Timeout:
            raise DaemonError(
                "Another daemon serves this configuration. Stop that first."
            ) from None
        return stack.enter_context(closing(Store(path)))

    def _spawn(self, name: str, limit_s: float, work: Callable[[Callable[[], None]], None]) -> None:
        def guarded() -> None:
            try:
                with self._notifier.worker(name, limit_s) as beat:
                    work(beat)
            except BaseException as error:  # better to end than to seem well with a part missing
                self._fault = error
                self.stop()

        thread = threading.Thread(target=guarded, name=f"kayser: {name}", daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def _tick(self, step: Callable[[], None]) -> None:
        """A queue that cannot be written, as on a full disk, must not stop the running job."""
        try:
            try:
                step()
            finally:
                self._bulletin.publish(self._schedule)
            self._bulletin.save_alerts(self._schedule)
            self._trouble = ""
        except (KayserError, OSError) as error:
            if (cause := explain_discreetly(error)) != self._trouble:
                self._trouble = cause
                self._tell(Event(cause, "disk", time=self._clock.now()))

    def _advance(self) -> None:
        schedule = self._schedule
        if attempt := schedule.advance():
            self._spawn(f"job {attempt.job.number}", _WORK_LIMIT_S, partial(self._work, attempt))
        while schedule.unreported:
            self._spawn(
                "a report", _WORK_LIMIT_S, partial(self._report, *schedule.unreported.pop())
            )

    def _notice_clock(self) -> None:
        if text := self._jumps.news():
            event, attempt = Event(text, "schedule", time=self._clock.now()), self._schedule.attempt
            self._tell(event, attempt.job if attempt else None)
            if attempt and Path(attempt.job.run, "run.json").exists():  # for its report
                with suppress(KayserError, OSError):
                    journal_of(Path(attempt.job.run)).add(event)

    def _work(self, attempt: Attempt, beat: Callable[[], None]) -> None:
        assert self._owner
        host = replace(
            self._host(attempt.job, beat), control=attempt.control, on_progress=attempt.hear
        )
        work(attempt, self._owner, self._run_job, host, lambda: self._stopping)
        self._wake.put(None)

    def _report(self, job: Job, ended: Ended, beat: Callable[[], None]) -> None:
        def beat_until_stopped() -> None:
            if self._stopping:
                raise Interrupted
            beat()

        report_on(job, ended, self._schedule, self._host(job, beat_until_stopped))

    def _host(self, job: Job, beat: Callable[[], None]) -> Host:
        assert self._owner
        tell = partial(self._tell, job=job)
        return Host(
            config=self._owner.config, hub=self.hub, clock=self._clock, on_event=tell, beat=beat
        )

    def _stay_awake(self) -> None:
        """Not only during a job: a computer that sleeps before a start would miss it."""
        status = self.hub.status
        assert status
        self._vigil.keep(
            any(not job.ended for job in status.jobs) or any(w.runs for w in status.watches)
        )

    def submit(self, command: Submit, into: Path | None = None, sequel: bool = False) -> Answer:
        """For one thread at a time."""
        facts, now = self._instrument_owner().facts, self._schedule.now
        with self._notifier.worker("the check of a plan", _WORK_LIMIT_S):
            answer = submit(command, self._commands, facts, self.settings, now, into, sequel)
        return self._heeded(answer)

    def _steer(self, command: Steer) -> Answer:
        self._instrument_owner()
        return self._heeded(self._commands.steer(command))

    def _add_sequel(self, command: ScanRegion | RedoCores) -> Answer:
        owner, status = self._instrument_owner(), self.hub.status
        assert status
        if (live := self.hub.map_of(command.run)) is None:
            raise KayserError("The daemon no longer holds that run's map. Submit a plan instead.")
        return self.submit(as_submission(command, live, status.jobs, owner.facts()), sequel=True)

    def _instrument_owner(self) -> Owner:
        if self._owner is None:
            raise KayserError(
                "This daemon only watches folders, and has no jobs. To scan, serve a configuration "
                "with an instrument."
            )
        return self._owner

    def _heeded(self, answer: Answer) -> Answer:
        self._bulletin.publish(self._schedule)  # for its sender's next look at the status
        self._wake.put(None)
        return answer
