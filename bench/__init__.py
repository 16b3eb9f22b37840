"""Measures Muster beside its peers. Run it with ./dev bench."""
