"""A coding agent that stays in its folder and runs the tests itself."""

# Each name is loaded on first use, so that `sai --version` and each front end pay only for what they touch.
lazy from sai.agent.agent import Agent
lazy from sai.approval import ApprovalRequest, Decision
lazy from sai.core.errors import ConfigError
lazy from sai.core.events import (
    AgentMessage,
    CheckProgress,
    Event,
    Nested,
    Notice,
    Reasoning,
    Result,
    Step,
    Text,
    ToolCall,
    ToolProgress,
    ToolResult,
)
lazy from sai.core.messages import Image, Message
lazy from sai.llm.llm import LLM
lazy from sai.tools.attended import Question
lazy from sai.tools.function import tool
lazy from sai.workflows.plan import Plan
lazy from sai.workflows.workflow import Workflow, step

__version__ = "0.1.0"
__all__ = [
    "LLM",
    "Agent",
    "AgentMessage",
    "ApprovalRequest",
    "CheckProgress",
    "ConfigError",
    "Decision",
    "Event",
    "Image",
    "Message",
    "Nested",
    "Notice",
    "Plan",
    "Question",
    "Reasoning",
    "Result",
    "Step",
    "Text",
    "ToolCall",
    "ToolProgress",
    "ToolResult",
    "Workflow",
    "step",
    "tool",
]
