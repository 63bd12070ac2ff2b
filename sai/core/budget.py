"""What one request has spent, and may spend."""

from sai.core.errors import LimitReached
from sai.core.messages import Reply, Usage


class Budget:
    """Whatever a subagent or a step spends also counts against `parent`."""

    def __init__(self, max_steps: int, max_cost: float | None = None, parent: Budget | None = None) -> None:
        self.max_steps = max_steps
        self.max_cost = max_cost
        self.parent = parent
        self.steps = 0
        self.usage = Usage()
        self.models: list[str] = []
        self.known_cost = 0.0
        self.unpriced = 0
        """How many replies had no known price."""

    @property
    def cost(self) -> float | None:
        """In dollars; None if no model was called, or one had no known price."""
        return None if self.unpriced or not self.models else self.known_cost

    def cost_since(self, earlier: Budget) -> float | None:
        """What has been spent since `earlier`, a copy of this budget. None if that is not known."""
        return None if self.unpriced > earlier.unpriced else self.known_cost - earlier.known_cost

    def take_step(self) -> None:
        """Claim one model call, or raise LimitReached."""
        if self.steps >= self.max_steps:
            raise LimitReached(f"reached the limit of {self.max_steps} steps; raise it with --max-steps")
        if self.max_cost is not None and self.known_cost >= self.max_cost:
            raise LimitReached(f"reached the cost limit of ${self.max_cost:g}; raise it with --max-cost")
        if self.parent:
            self.parent.take_step()
        self.steps += 1

    def charge(self, reply: Reply) -> None:
        """Count a reply here, and in the budget of the request that this one works for."""
        self.usage = self.usage.plus(reply.usage)
        self.known_cost += reply.cost or 0
        self.unpriced += reply.cost is None
        if reply.model not in self.models:
            self.models.append(reply.model)
        if self.parent:
            self.parent.charge(reply)
