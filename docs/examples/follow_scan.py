"""Print a scan's progress, and save its final labels: python follow_scan.py [KEY_FILE]"""

import sys

import numpy as np

import kayser

with kayser.Client(key=sys.argv[1] if len(sys.argv) > 1 else None) as client:
    mapped = None
    for live in client.subscribe(on_alert=lambda alert: print("Alert:", alert.text)):
        if live.status.tiles_mapped != mapped:
            mapped = live.status.tiles_mapped
            print(f"{mapped} tiles, {(live.labels >= 0).sum():,} pixels of tissue")
        if live.status.state == "failed":
            sys.exit(live.status.message)
        if live.final:
            np.save("labels.npy", live.labels)
            print("Saved labels.npy.")
            break
