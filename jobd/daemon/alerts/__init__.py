"""Noticing trouble and telling people. Only a daemon with an `alerts` key imports this."""
