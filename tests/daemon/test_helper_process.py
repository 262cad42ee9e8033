import os
import sys
from contextlib import closing

import pytest

from kayser.daemon.helper_process import HelperProcess


@pytest.mark.skipif(os.name != "posix", reason="Windows has classes of priority")
def test_a_helper_yields_to_its_daemon():
    waiting = (sys.executable, "-c", "import signal; signal.pause()")
    with closing(HelperProcess(waiting)) as helper:
        own, its = (os.getpriority(os.PRIO_PROCESS, pid) for pid in (0, helper.process_id))
    assert its == min(own + 5, 19)
