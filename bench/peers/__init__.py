"""The programs that Muster is measured against. Each prints one JSON line."""
