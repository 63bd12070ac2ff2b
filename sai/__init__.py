"""A coding agent that stays in its folder and runs the tests itself."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sai.agent.agent import Agent as Agent
    from sai.approval import ApprovalRequest as ApprovalRequest
    from sai.approval import Decision as Decision
    from sai.core.errors import ConfigError as ConfigError
    from sai.core.events import AgentMessage as AgentMessage
    from sai.core.events import CheckProgress as CheckProgress
    from sai.core.events import Event as Event
    from sai.core.events import Nested as Nested
    from sai.core.events import Notice as Notice
    from sai.core.events import Reasoning as Reasoning
    from sai.core.events import Result as Result
    from sai.core.events import Step as Step
    from sai.core.events import Text as Text
    from sai.core.events import ToolCall as ToolCall
    from sai.core.events import ToolProgress as ToolProgress
    from sai.core.events import ToolResult as ToolResult
    from sai.core.messages import Image as Image
    from sai.core.messages import Message as Message
    from sai.llm.llm import LLM as LLM
    from sai.tools.attended import Question as Question
    from sai.tools.function import tool as tool
    from sai.workflows.plan import Plan as Plan
    from sai.workflows.workflow import Workflow as Workflow
    from sai.workflows.workflow import step as step

# Loaded on first use, so that `sai --version` and each front end pay only for what they touch.
_EXPORTS = {
    "agent.agent": "Agent",
    "approval": "ApprovalRequest Decision",
    "core.errors": "ConfigError",
    "core.events": (
        "AgentMessage CheckProgress Event Nested Notice Reasoning Result Step Text ToolCall ToolProgress ToolResult"
    ),
    "core.messages": "Image Message",
    "llm.llm": "LLM",
    "tools.attended": "Question",
    "tools.function": "tool",
    "workflows.plan": "Plan",
    "workflows.workflow": "Workflow step",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'sai' has no attribute {name!r}")
    return getattr(import_module(f"sai.{_MODULES[name]}"), name)
