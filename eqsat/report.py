"""What a compilation did."""

from dataclasses import dataclass, field


@dataclass
class RuleActivity:
    matches: int = 0
    new_nodes: int = 0
    seconds: float = 0.0


@dataclass
class Report:
    kernels: int = 0
    cost: float = 0.0
    input_cost: float = 0.0
    stop_reason: str = "saturated"  # or "node limit", "iteration limit" or "time limit"
    fastest_growing: str | None = None  # the rule that had made the most nodes when a limit was first reached
    rules: dict[str, RuleActivity] = field(default_factory=dict)
    growth: list[int] = field(default_factory=list)  # the e-graph's nodes after each iteration
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    fallback: str | None = None  # why the function runs in NumPy instead

    @property
    def fired(self) -> dict[str, int]:
        return {name: activity.matches for name, activity in self.rules.items() if activity.matches}
