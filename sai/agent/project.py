"""A project folder, and the checks that its settings name."""

from pathlib import Path

from sai.checks.files import join
from sai.checks.runners.base import Suite
from sai.checks.verifier import Rules, Verifier
from sai.config.settings import Settings, policy_from
from sai.core.errors import ConfigError
from sai.sandbox.sandbox import Limits, Sandbox
from sai.sandbox.secrets import learn_nearby
from sai.sandbox.survey import Survey
from sai.workspace.workspace import Workspace


class Project:
    """The folder's policy, workspace and sandbox. An agent shares them with its forks and subagents."""

    def __init__(self, folder: str | Path, settings: Settings) -> None:
        self.settings = settings
        self.policy = policy_from(folder, settings)
        self.root = self.policy.root
        self.workspace = Workspace(self.policy, settings.overlay, settings.keep)
        limits = Limits(settings.max_disk, settings.max_memory, settings.max_processes)
        self.sandbox = Sandbox(self.policy, settings.sandbox, limits, settings.overlay)
        self._nearby = Survey(self.policy, str(self.root), quick=True)

    def learn_secrets(self) -> None:
        """From now on, blank the secrets that lie in the project's upper folders. It blocks."""
        learn_nearby(self.policy, self._nearby)

    def close(self) -> None:
        """End the background jobs, and close the undo store."""
        self.sandbox.close()
        self.workspace.close()

    def verifier(self, settings: Settings, writable: bool) -> Verifier | None:
        """For one request. None if the check is switched off, or nothing would hold it to being read-only."""
        if settings.check is False or not (writable or self.sandbox.enabled):
            return None
        rules = Rules(_listed(settings), settings.check_timeout, settings.allow_test_changes, settings.require_proof)
        return Verifier(self.workspace, self.sandbox, rules, writable)


def _listed(settings: Settings) -> list[Suite]:
    """The checks that the user named. One command outranks a list."""
    if isinstance(settings.check, str):
        return [Suite(settings.check, junit=settings.junit or "")]
    if settings.junit:
        raise ConfigError("`junit` is the report of the command in `check`; name that too, with --check")
    return [
        Suite(each["command"], join(each.get("folder", "")), None, tuple(each.get("paths", ())), each.get("junit", ""))
        for each in settings.checks
    ]
