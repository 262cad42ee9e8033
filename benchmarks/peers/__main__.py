import sys
from pkgutil import resolve_name

import numpy as np

if __name__ == "__main__":  # a peer's worker process may import this too
    job, given_path, made_path = sys.argv[1:]
    with np.load(given_path) as given:
        np.savez(made_path, **resolve_name(f"benchmarks.peers.{job}")(dict(given)))
