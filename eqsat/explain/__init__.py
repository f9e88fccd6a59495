"""What a compilation did, and why. All of it is worked out on demand, so compiling pays nothing for it."""

from eqsat.explain.pictures import Picture, picture
from eqsat.explain.reasons import WhyNot, why_not
from eqsat.explain.summary import Explanation, explain

__all__ = ["Explanation", "Picture", "WhyNot", "explain", "picture", "why_not"]
