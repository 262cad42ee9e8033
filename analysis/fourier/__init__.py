"""From interferograms to single-beam spectra."""
