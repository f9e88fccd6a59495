"""The rewrite rules, a file for each set."""
