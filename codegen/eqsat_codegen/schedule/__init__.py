"""Scheduling: from generics to loops, tiles, groups and memory, all as plain data."""
