"""`sai review`: Reviewer's findings on uncommitted work or a branch."""

import asyncio
import json
import sys
from dataclasses import replace
from typing import Annotated, Literal

from typer import Option

from sai.agent.agent import Agent
from sai.cli import output
from sai.cli.options import AgentOptions, Text, settings_from
from sai.core.events import EXIT_CODES, Result, StopReason, to_json
from sai.git.state import Reader
from sai.review import formats
from sai.review.findings import Severity
from sai.review.review import Review


def run(
    options: AgentOptions,
    base: Annotated[Text, Option(metavar="REF", help="review all since the merge base with REF")] = None,
    fail_on: Annotated[Severity | None, Option(help="exit 3 if a finding is this severe, or worse")] = None,
    output_format: Annotated[
        Literal["text", "json", "sarif", "github"], Option(help="the form of the findings")
    ] = "text",
) -> int:
    """Print the findings. The exit code says whether the review was whole, and whether it met `--fail-on`."""
    with Agent.from_settings(settings_from(options), options.folder) as agent:
        review = Review(agent, base, check_is_named=options.check is not None)
        result = asyncio.run(_follow(review))
        assert agent.root
        prefix = Reader(agent.root).run("rev-parse", "--show-prefix").removesuffix("\n")
    is_complete = result.stop_reason in ("done", "declined")  # A command that Reviewer was refused stops nothing.
    result = replace(
        result,
        stop_reason=_ending(review, fail_on) if is_complete else result.stop_reason,
        check=review.verdict.check if review.verdict else None,
    )
    if output_format == "json":
        print(json.dumps(to_json(result) | to_json({"findings": review.findings, "unplaced": review.unplaced})))
        return EXIT_CODES[result.stop_reason]
    if output_format == "sarif":
        print(json.dumps(formats.as_sarif(review.findings, review.unplaced, prefix, is_complete)))
    elif output_format == "github":
        print(formats.as_annotations(review.findings, review.unplaced, prefix))
    elif is_complete or review.findings:
        print(result.answer or formats.as_text(review.findings, review.unplaced))
    if str(result) != "done":
        print(result, file=sys.stderr)
    return EXIT_CODES[result.stop_reason]


async def _follow(review: Review) -> Result:
    async for event in review.events():
        if not isinstance(event, Result):
            output.show(event, "text")
    assert isinstance(event, Result)
    return event


def _ending(review: Review, fail_on: Severity | None) -> StopReason:
    if fail_on and any(finding.is_at_least(fail_on) for finding in review.findings):
        return "check_failed"
    # It may be a real fault or an invented one, and sai cannot tell.
    if fail_on and any(finding.is_at_least(fail_on) for finding in review.unplaced):
        return "unverified"
    return "done"
