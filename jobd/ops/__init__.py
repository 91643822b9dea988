"""Operator actions, written once for the control socket and the command line."""
