"""How to ask a small model for a fix.

It often copies a bug that it is shown, yet writes the function correctly from its description; one sentence of
thought helps, and more becomes rambling. So the approaches take turns, and one that only got the code back
unchanged is passed over.
"""

import re
from collections.abc import Collection, Sequence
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
DIAGNOSE_LINE = Approach("Fix that. Reply with only the corrected line, in a code block.", first=DIAGNOSE.first)
FOR_LINE = (MEND, REPLACE)
FOR_SHORT = (FIX, REWRITE, RETHINK, FIX_LINE, DIAGNOSE)
"""Those that show the same code are neighbours, since a server keeps only the last prompt in its cache."""
FOR_LONG = (FIX_LINE, DIAGNOSE_LINE)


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

    def approach(self, asked: Sequence[Approach], fruitless: Collection[Approach]) -> Approach:
        """The one that has been `asked` least. One that was `fruitless` is used only if they all were."""
        return min(self._approaches(), key=lambda each: (each in fruitless, asked.count(each)))

    def _approaches(self) -> Sequence[Approach]:
        if self.line:
            return FOR_LINE
        blanked = self.blanked()
        if self.excerpt.text.count("\n") - (blanked or "").count("\n") > LONG_FUNCTION:
            return FOR_LONG
        return [each for each in FOR_SHORT if blanked or not each.afresh]


def prompt_for(
    suspect: Suspect, approach: Approach, request: str, failures: Sequence[str], thought: str | None
) -> Prompt:
    """`failures` is the check's own, then those of earlier attempts. `thought` answers the first question, if any."""
    excerpt = suspect.excerpt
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
    if first and thought is None:
        return Prompt("", messages, max_tokens=70, stop=["\n\n"])
    if first:
        messages += [Message("assistant", thought or "..."), Message("user", ask)]
    limit = 200 if approach in FOR_LONG else 200 + len(excerpt.text) // 3
    if suspect.line:
        limit = 50 + len(suspect.line_text) // 2
    return Prompt("", messages, max_tokens=limit, stop=["\n```\n", "\n``` "])
