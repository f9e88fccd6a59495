"""The e-graph. Only this package and the rules import egglog."""
