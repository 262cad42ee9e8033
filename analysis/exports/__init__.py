"""Images and results in the formats of other programs. `exporting.export` is the way in."""
