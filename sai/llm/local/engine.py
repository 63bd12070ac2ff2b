"""Generating text with transformers. Every method blocks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import transformers

from sai.core.errors import ModelError
from sai.core.messages import Json, Usage
from sai.llm.backend import ModelInfo, Tuning
from sai.llm.local import int8
from sai.llm.local.lookup import Lookup
from sai.llm.wires.draft import hold_back

DEFAULT_LIMIT = 2048
DEFAULT_TOP_K = 50
PROMPT_STRIDE = 256
"""Tokens read between two chances to stop."""


class Engine:
    """One model, and the cache of what it last read."""

    def __init__(self, folder: str) -> None:
        transformers.logging.disable_progress_bar()
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto").to(device)
        self._window: int = self._model.config.max_position_embeddings
        self._cache = transformers.DynamicCache()
        self._cached: list[int] = []
        self.info = ModelInfo(self._window, self._model.num_parameters())
        self._device = self._model.device
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._in_integers = device == "cpu" and int8.suits(self._model)
        if self._in_integers:
            int8.convert(self._model, folder)

    def generate(
        self, messages: list[Json], tools: list[Json], tuning: Tuning, stop: Sequence[str], say: Callable[[str], None]
    ) -> tuple[Usage, bool]:
        """Pass the reply to `say`, which may raise to end it. Returns the usage, and whether the limit cut it."""
        prompt = self._tokenizer.apply_chat_template(
            messages, tools=tools or None, add_generation_prompt=True, enable_thinking=False, return_dict=False
        )
        if len(prompt) >= self._window:
            message = f"the prompt of {len(prompt):,} tokens exceeds the model's window of {self._window:,}"
            raise ModelError(message, "context_overflow", window=self._window)
        limit = min(tuning.max_tokens or DEFAULT_LIMIT, self._window - len(prompt))
        written: list[int] = []
        said, text, ended = 0, "", False
        with torch.inference_mode():
            reused = self._read(prompt[:-1], say)
            for token in self._continue(prompt, self._sampler(tuning)):
                written.append(token)
                text = self._tokenizer.decode(written, skip_special_tokens=True, clean_up_tokenization_spaces=False)
                stops = [text.index(marker) for marker in stop if marker in text]
                text, ended = text[: min(stops, default=None)], bool(stops) or token in self._ends
                if ended or len(written) == limit:
                    break
                # A replacement character at the end is the first part of one that takes several tokens.
                ready, _ = hold_back(text.rstrip("\ufffd"), stop)
                say(ready[said:])
                said = max(said, len(ready))
        say(text[said:])
        return Usage(len(prompt), len(written), reused), not ended

    def _continue(self, prompt: list[int], choose: Callable[[list[int], Any], int]) -> Iterator[int]:
        """The tokens that follow, without end. The cache must hold all of `prompt` but its last token.

        Each step also reads a guess at the next tokens. A token is chosen just as without it, and for as long as
        the guess proves right, the scores for the one after are already there.
        """
        lookup = Lookup(prompt, cautious=self._in_integers)
        while True:
            guess = lookup.guess()[: self._window - len(lookup.tokens)]
            self._crop(len(lookup.tokens) - 1)
            self._cached = [*lookup.tokens, *guess]
            scores = self._model(self._ids([lookup.tokens[-1], *guess]), cache=self._cache).logits[0]
            for row, guessed in zip(scores, [*guess, None], strict=True):
                lookup.add(token := choose(lookup.tokens, row))
                yield token
                if token != guessed:
                    break

    def _sampler(self, tuning: Tuning) -> Callable[[list[int], Any], int]:
        """What the user has not set is as the model's makers advise."""
        advised = self._model.generation_config
        temperature = (advised.temperature or 1) if tuning.temperature is None else tuning.temperature
        top_p = (advised.top_p or 1) if tuning.top_p is None else tuning.top_p

        def choose(tokens: list[int], scores: Any) -> int:
            scores = scores.float()
            if advised.repetition_penalty not in (None, 1):
                penalty = transformers.RepetitionPenaltyLogitsProcessor(float(advised.repetition_penalty))
                scores = penalty(self._ids(tokens), scores[None])[0]
            best = scores.topk(min(advised.top_k or DEFAULT_TOP_K, len(scores)))
            if not temperature:
                return int(best.indices[0])
            chances = (best.values / temperature).softmax(0)
            chances[1:][chances.cumsum(0)[:-1] >= top_p] = 0
            return int(best.indices[torch.multinomial(chances, 1)])

        return choose

    def _read(self, tokens: list[int], say: Callable[[str], None]) -> int:
        """Bring the cache to exactly `tokens`, and say how many of them it already held."""
        held = self._cached[: self._cache.get_seq_length()]
        pairs = enumerate(zip(held, tokens, strict=False))
        shared = next((at for at, (old, new) in pairs if old != new), min(len(held), len(tokens)))
        self._crop(shared)
        self._cached = tokens
        for start in range(shared, len(tokens), PROMPT_STRIDE):
            say("")
            self._model(self._ids(tokens[start : start + PROMPT_STRIDE]), cache=self._cache, logits_to_keep=1)
        return shared

    def _crop(self, length: int) -> None:
        if surplus := self._cache.get_seq_length() - length:
            self._cache.crop(-surplus)

    def _ids(self, tokens: list[int]) -> Any:
        return torch.tensor([tokens], device=self._device)
