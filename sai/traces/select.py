"""The observer that SAI_TRACE or the `trace` setting names."""

from collections.abc import Callable

from sai.core.errors import ConfigError
from sai.core.events import Event
from sai.traces.file import FileTrace


def observer_for(setting: str) -> Callable[[Event], None]:
    """`otel`, or the path of a file."""
    word = setting.strip().lower()
    if word in ("0", "1", "true", "false", "on", "off", "yes", "no"):  # Else it would name a file in the project.
        raise ConfigError(f"the trace is set to `{word}`; give a file's path or `otel`, or unset it for no trace")
    if word != "otel":
        return FileTrace(setting)
    try:
        from sai.traces.otel import OpenTelemetryTrace
    except ImportError as error:
        raise ConfigError('this trace needs OpenTelemetry; in the sai checkout, run pip install ".[otel]"') from error
    return OpenTelemetryTrace()
