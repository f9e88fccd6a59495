"""Trace a call of a Python function, and record everything that the trace depends on."""
