"""What a daemon tells: its status and alerts, to clients, systemd and the alert command."""

from collections import deque
from collections.abc import Sequence

from kayser.daemon.alerts import Alerts
from kayser.daemon.bus.hub import Hub
from kayser.daemon.notify import Notifier
from kayser.daemon.service.jobs import Job, statuses
from kayser.daemon.service.schedule import Schedule
from kayser.daemon.service.watches import LastingWatch
from kayser.files.runs.journal import Event
from kayser.protocol.service import ALERTS_KEPT, Alert, ServiceStatus


class Bulletin:
    def __init__(
        self,
        hub: Hub,
        alerts: Alerts,
        notifier: Notifier,
        instrument: str,
        watches: Sequence[LastingWatch],
    ) -> None:
        self._hub, self._alerts, self._notifier = hub, alerts, notifier
        self._instrument, self._watches = instrument, watches
        self._unsaved: deque[Alert] = deque(maxlen=ALERTS_KEPT)
        self._summary = ""

    def tell(self, event: Event, job: Job | None = None) -> None:
        """From any thread. It never waits."""
        number, run = (str(job.number), job.run) if job else ("", getattr(event, "run", ""))
        self._alerts.send(event, number and f"job {number}", run)
        if event.alert:
            alert = Alert(
                time=event.time, subject=event.alert, text=event.text, job=number, run=run
            )
            self._hub.alert(alert)
            self._unsaved.append(alert)

    def recall_alerts(self, schedule: Schedule) -> None:
        with schedule.changing():
            for alert in schedule.store.alerts():
                self._hub.alert(alert)

    def save_alerts(self, schedule: Schedule) -> None:
        if alerts := list(self._unsaved):
            with schedule.changing():
                schedule.store.add_alerts(alerts)
            for _ in alerts:
                self._unsaved.popleft()

    def publish(self, schedule: Schedule) -> None:
        with schedule.changing():
            jobs = statuses(schedule.store.jobs(), schedule.attempt, schedule.now()).values()
            watches = tuple(watch.status() for watch in self._watches)
            self._hub.status = ServiceStatus(
                instrument=self._instrument, jobs=tuple(jobs), watches=watches
            )
            states = [f"job {job.number} {job.state}" for job in jobs if not job.ended]
            if (summary := ", ".join(states) or "no job") != self._summary:
                self._summary = summary
                self._notifier.status(summary)
