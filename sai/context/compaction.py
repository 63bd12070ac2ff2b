"""Deciding what goes when a conversation outgrows its window. Nothing here calls a model.

Shares are of the free space: the window less the system prompt, the tools and the user's own words. Compaction
starts at FULL and ends far below it, so that it is rare and the prefix stays cached in between.
"""

from collections.abc import Sequence

from sai.context.tokens import cut, estimate, size_of
from sai.context.view import Layout, View, own_words, shape
from sai.core.messages import Message

FULL = 0.8
RECENT = 0.25
"""The share for the latest steps, which are kept as they are."""
LAST_STEP = 0.45
"""The most that they may take when the last step alone is larger. Beyond it, their texts are clipped."""
MASKED_PAST = 0.25
"""The share for earlier steps, with their tool output masked. Beyond it, they are left out."""
NOTES = 0.12
"""The share for the summary of what is left out."""
ADDITIONS = 0.08
"""The share for what sai added to the request, such as the map and a specialist's guidance."""
SMALLEST_CLIP = 20
"""In tokens."""


def untouchable(messages: Sequence[Message]) -> int:
    """The tokens of the user's own words among these messages of the current request. No compaction frees them."""
    typed = (each for each in messages if each.request is not None or each.steering)
    return sum(size_of(each._replace(content=own_words(each))) for each in typed)


def plan(messages: Sequence[Message], old: Layout, request: int | None, free: int, thorough: bool = False) -> Layout:
    """Mask old tool output; if that frees too little, or if `thorough`, leave out all but the recent steps."""
    recent = _recent(messages, max(old.start, old.recent), 0 if thorough else int(free * RECENT))
    layout = old._replace(made_at=len(messages), recent=recent, clip=None, request=request)
    layout = with_notes(layout._replace(additions=int(free * ADDITIONS)), old.notes, free)
    words = untouchable(messages[request or 0 :])
    recent_words = untouchable(messages[max(request or 0, recent) :])

    def recent_size() -> int:
        shaped = (shape(messages[index], index, layout) for index in range(recent, len(messages)))
        return sum(map(size_of, shaped)) - recent_words

    clip = int(free * LAST_STEP)
    while recent_size() > free * LAST_STEP and clip >= SMALLEST_CLIP:
        layout = layout._replace(clip=clip)
        clip = clip * 3 // 4
    if recent_size() > free * FULL:
        return layout._replace(start=len(messages), recent=len(messages))
    past = View(messages, layout).size - recent_size() - words
    return layout._replace(start=recent) if thorough or past > free * MASKED_PAST else layout


def with_notes(layout: Layout, notes: Sequence[str], free: int) -> Layout:
    """`layout` with these notes, cut to their share."""
    limit = int(free * NOTES)
    fitting = notes if sum(map(estimate, notes)) <= limit else [cut("\n\n".join(notes), limit)]
    return layout._replace(notes=tuple(fitting))


def _recent(messages: Sequence[Message], earliest: int, allowance: int) -> int:
    """Where the steps that fit `allowance` begin; the last step always counts. Never between a call and its result."""
    begin, size = None, 0
    for index in range(len(messages) - 1, earliest - 1, -1):
        message = messages[index]
        size += size_of(message) + estimate(message.replay or "")
        if size > allowance and begin is not None:
            break
        if message.role == "assistant" or message.request is not None:
            begin = index
    return earliest if begin is None else begin
