"""`algebra`: identities between tensor ops, a file for each topic."""

from eqsat_rules.algebra import arithmetic, constants, contractions, functions, indexing, joins, logic

RULES = tuple(
    rule for topic in (constants, arithmetic, logic, functions, joins, indexing, contractions) for rule in topic.RULES
)
