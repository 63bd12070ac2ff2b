"""How to ask a small model for a fix.

It often copies a bug that it is shown, yet writes the function correctly from its description; one sentence of
thought helps, and more becomes rambling. So the approaches take turns.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sai.core.messages import Message, Prompt
from sai.core.text import paragraphs
from sai.repair.code_blocks import without_body
from sai.repair.evidence import Excerpt, render

LONG_FUNCTION = 30
"""Lines. A slow model would spend its time copying those that are right."""
_CODE = "Reply with only the code of `{name}`, in one code block, with no docstring and no comments."


class Approach(NamedTuple):
    """`first` is a question to be answered before `ask`. With `afresh`, the function's body is not shown."""

    ask: str
    first: str = ""
    afresh: bool = False


FIX = Approach("`{name}` has a bug. Fix it. " + _CODE)
FIX_LINE = Approach("One line of `{name}` is wrong. Reply with only the corrected line, in a code block.")
DIAGNOSE = Approach("Fix that. " + _CODE, first="`{name}` has a bug. Say in one short sentence what is wrong.")
REWRITE = Approach("Write the body of `{name}`. " + _CODE, afresh=True)
RETHINK = Approach("Write it. " + _CODE, first="Say in one short sentence how to compute `{name}`.", afresh=True)
MEND = Approach("This line is wrong:\n```\n{line}\n```\nReply with only the corrected line, in a code block.")
REPLACE = Approach("The bug is in `{line}`. What should it be instead? Reply with only the new line, in a code block.")
FOR_LINE = (MEND, REPLACE, MEND)
FOR_SHORT = (FIX, REWRITE, RETHINK, FIX_LINE, REWRITE, RETHINK, DIAGNOSE, REWRITE, FIX_LINE, RETHINK)
FOR_LONG = (FIX_LINE, FIX_LINE, FIX_LINE, DIAGNOSE)


class Suspect(NamedTuple):
    """What one attempt is about: a line if `line` is set, else a function, else the whole excerpt."""

    excerpt: Excerpt
    function: str | None = None
    line: int | None = None

    @property
    def line_text(self) -> str:
        """The suspect line, or nothing if the suspect is more than one line."""
        return self.excerpt.text.split("\n")[self.line - self.excerpt.start].strip() if self.line else ""

    def blanked(self) -> str | None:
        """The excerpt without the function's body, if a description is left to go by."""
        return self.function and without_body(self.excerpt.path, self.excerpt.text, self.function)

    def approach(self, tries: int) -> Approach:
        """How to ask, after this many tries at the same suspect."""
        if self.line:
            return FOR_LINE[tries % len(FOR_LINE)]
        body_lines = self.excerpt.text.count("\n") - (self.blanked() or "").count("\n")
        approaches = FOR_SHORT if self.function and body_lines <= LONG_FUNCTION else FOR_LONG
        usable = [approach for approach in approaches if not approach.afresh or self.blanked()]
        return usable[tries % len(usable)]


def prompt_for(suspect: Suspect, tries: int, request: str, failures: Sequence[str], thought: str | None) -> Prompt:
    """`failures` is the check's own, then those of earlier attempts. `thought` answers the first question, if any."""
    approach, excerpt = suspect.approach(tries), suspect.excerpt
    if approach.afresh:
        asserted = re.findall(r"(?m)^[\s>]*((?:self\.)?(?:assert|expect\().*)$", "\n".join(failures))
        examples = "\n".join(dict.fromkeys(asserted))
        shown = [render([excerpt._replace(text=suspect.blanked() or "")]), examples and f"This must hold:\n{examples}"]
    else:
        shown = [render([excerpt]), f"The check fails:\n{failures[0]}"]
    if suspect.line:  # The failure is then the part that attempts share, which a server keeps in its cache.
        shown.reverse()
    name = suspect.function or excerpt.path
    first, ask = (each.format(name=name, line=suspect.line_text) for each in (approach.first, approach.ask))
    messages = [Message("user", paragraphs(f"The task: {request}", *shown, first or ask))]
    temperature = 0.8 if approach in map(suspect.approach, range(tries)) else 0.2
    if first and thought is None:
        return Prompt("", messages, temperature=temperature, max_tokens=70, stop=["\n\n"])
    if first:
        messages += [Message("assistant", thought or "..."), Message("user", ask)]
    limit = 200 if approach is FIX_LINE else 200 + len(excerpt.text) // 3
    if suspect.line:
        limit = 50 + len(suspect.line_text) // 2
    return Prompt("", messages, temperature=temperature, max_tokens=limit, stop=["\n```\n", "\n``` "])
