"""`algebra`: identities between tensor ops, a file for each topic."""

from eqsat_rules.algebra import contractions

RULES = (*contractions.RULES,)
