"""The one way in for what users bring: tables, spectra and arrays, with their units."""
