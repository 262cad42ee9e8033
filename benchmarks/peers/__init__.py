"""The peers' side of the suites. It has an environment of its own, and no Kayser to import."""

import os
from typing import Any

Arrays = dict[str, Any]
THREADS = min(8, len(os.sched_getaffinity(0)))

os.environ["QT_QPA_PLATFORM"] = "offscreen"  # Quasar imports Qt
