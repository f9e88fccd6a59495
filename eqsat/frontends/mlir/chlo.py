"""Not read yet."""

LOWERINGS: dict = {}
