"""The client that can also read a plan's file."""

import os
from datetime import datetime, time
from pathlib import Path

from kayser.protocol import client
from kayser.protocol.service import Answer


class Client(client.Client):
    __doc__ = client.Client.__doc__

    def submit(
        self,
        plan: str | os.PathLike[str],
        *,
        at: str | datetime | time | None = None,
        cron: str = "",
        arm: bool = False,
        new_slide: bool = False,
        dry_run: bool = False,
        picture: bool = False,
    ) -> Answer:
        """As `kayser submit`, which confirms that the plan's slide is on the stage now."""
        from kayser.daemon.night.parcel import read_plan

        return self.submit_parcel(
            read_plan(Path(plan)),
            at=str(at or ""),
            cron=cron,
            arm=arm,
            new_slide=new_slide,
            dry_run=dry_run,
            picture=picture,
        )
