"""The e-graph. Only this package and the rules import egglog."""

from eqsat.egraph import forks as forks  # it must be watching before anything imports egglog
