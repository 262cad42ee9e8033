"""Sheets and tables of spectra, as people and spreadsheets save them."""
