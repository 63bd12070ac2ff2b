"""OpenTelemetry spans, by the GenAI conventions: `invoke_agent` for a request, `execute_tool` for a call."""

import json

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer, TracerProvider

from sai.core.events import Event, Nested, Notice, Result, Step, ToolCall, ToolResult
from sai.traces.requests import PerRequest


class OpenTelemetryTrace:
    """Answers, arguments, tool output and error texts are recorded only with `content`."""

    def __init__(self, tracer_provider: TracerProvider | None = None, *, content: bool = False) -> None:
        tracer = trace.get_tracer("sai", tracer_provider=tracer_provider)
        self._requests = PerRequest(lambda: _Invocation(tracer, content))

    def __call__(self, event: Event) -> None:
        """Add the event to the span of its request."""
        self._requests.of(event).record(event)


class _Invocation:
    """The spans of one request, or of one subagent or step within it."""

    def __init__(self, tracer: Tracer, content: bool, parent: Span | None = None) -> None:
        self.tracer = tracer
        self.content = content
        self.span = self._start("invoke_agent", parent)
        self.calls: dict[str, Span] = {}
        self.nested: dict[str, _Invocation] = {}

    def record(self, event: Event) -> None:
        match event:
            case ToolCall():
                span = self.calls[event.id] = self._start("execute_tool", self.span)
                span.update_name(f"execute_tool {event.name}")
                span.set_attributes({"gen_ai.tool.name": event.name, "gen_ai.tool.call.id": event.id})
                if self.content:
                    span.set_attribute("gen_ai.tool.call.arguments", json.dumps(event.arguments))
            case ToolResult() if event.id in self.calls:
                span = self.calls.pop(event.id)
                if self.content:
                    span.set_attribute("gen_ai.tool.call.result", event.output)
                _end(span, "tool_error" if event.is_error else None)
            case Nested():
                if event.source not in self.nested:
                    self.nested[event.source] = _Invocation(self.tracer, self.content, self.span)
                    self.nested[event.source].name(event.source)
                self.nested[event.source].record(event.event)
                if isinstance(event.event, Result):
                    del self.nested[event.source]
            case Notice():
                self.span.add_event(f"sai.{event.kind}", {"text": event.text} if self.content else None)
            case Step():
                self.span.add_event("sai.step", {"name": event.name, "status": event.status})
            case Result():
                self._describe(event)
                self.end(None if event.stop_reason == "done" else event.stop_reason, event.error)

    def name(self, agent: str) -> None:
        self.span.update_name(f"invoke_agent {agent}")
        self.span.set_attribute("gen_ai.agent.name", agent)

    def end(self, error_type: str | None = None, error: str | None = None) -> None:
        for span in self.calls.values():
            _end(span, "interrupted")
        for invocation in self.nested.values():
            invocation.end()
        _end(self.span, error_type, error if self.content else None)

    def _start(self, operation: str, parent: Span | None) -> Span:
        context = trace.set_span_in_context(parent) if parent else None
        return self.tracer.start_span(operation, context, attributes={"gen_ai.operation.name": operation})

    def _describe(self, result: Result) -> None:
        if result.agent:
            self.name(result.agent)
        parts = [{"type": "text", "content": result.answer}]
        messages = [{"role": "assistant", "parts": parts, "finish_reason": result.stop_reason}]
        attributes: dict[str, str | float | None] = {
            "gen_ai.conversation.id": result.session,
            "gen_ai.response.model": result.models[-1] if result.models else None,
            "gen_ai.usage.input_tokens": result.usage.input_tokens,
            "gen_ai.usage.output_tokens": result.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": result.usage.cached_tokens,
            "gen_ai.output.messages": json.dumps(messages) if self.content else None,
            "sai.stop_reason": result.stop_reason,
            "sai.cost": result.cost,
            "sai.check": result.check.status if result.check else None,
        }
        self.span.set_attributes({key: value for key, value in attributes.items() if value is not None})


def _end(span: Span, error_type: str | None, description: str | None = None) -> None:
    if error_type:
        span.set_attribute("error.type", error_type)
        span.set_status(StatusCode.ERROR, description)
    span.end()
