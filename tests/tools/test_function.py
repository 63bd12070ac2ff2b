import functools

import pytest
from pydantic import Field

from sai import Agent, tool
from sai.testing import ScriptedModel, call


def described(count: int = Field(description="How many", gt=0), times: int = Field(2)):
    """Multiply."""
    return count * times


def positional(count: int, /, times: int = 2):
    """Multiply."""
    return count * times


def with_a_secret(times: int, count: int, key: str):
    """Multiply."""
    return count * times


class Scale:
    times = 2

    @tool
    def method(self, count: int):
        """Multiply."""
        return count * self.times


@pytest.mark.parametrize(
    "function", [described, positional, functools.partial(with_a_secret, 2, key="decoy"), Scale().method]
)
def test_every_kind_of_function_is_offered_and_called_as_declared(function):
    name = getattr(function, "func", function).__name__
    model = ScriptedModel(call(name, count="21"), "ok")
    Agent(model, tools=[function]).ask("go")
    offered = model.requests[0]["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Multiply.", ["count"])
    assert offered["parameters"]["properties"]["count"]["type"] == "integer"
    assert ("How many" in str(offered), "decoy" in str(offered)) == (function is described, False)
    assert model.requests[1]["messages"][-1]["content"] == "42"
