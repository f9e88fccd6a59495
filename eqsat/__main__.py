"""`python -m eqsat`."""

import sys

from eqsat.cli import command

if __name__ == "__main__":
    sys.exit(command())
