"""Generating text with transformers. Every method blocks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers

from sai.core.errors import ModelError
from sai.core.messages import Json, Usage
from sai.llm.backend import ModelInfo, Tuning
from sai.llm.wires.draft import hold_back

DEFAULT_LIMIT = 2048
PROMPT_STRIDE = 256
"""Tokens read between two chances to stop."""


class Engine:
    def __init__(self, folder: str) -> None:
        transformers.logging.disable_progress_bar()
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto").to(device)
        self._window: int = self._model.config.max_position_embeddings
        self._cache = transformers.DynamicCache()
        self._cached: list[int] = []
        self.info = ModelInfo(self._window, self._model.num_parameters())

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
        said, text, stopped = 0, "", False

        def after_token(ids: Any, scores: Any) -> Any:
            nonlocal said, text, stopped
            self._cached = ids[0].tolist()
            text = self._tokenizer.decode(
                self._cached[len(prompt) :], skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            if ends := [text.index(marker) for marker in stop if marker in text]:
                text, stopped = text[: min(ends)], True
            # A replacement character at the end is the first part of one that takes several tokens.
            ready, _ = hold_back(text.rstrip("\ufffd"), stop)
            say(ready[said:])
            said = max(said, len(ready))
            return torch.tensor([stopped], device=ids.device)

        sampling: Json = {"temperature": tuning.temperature, "top_p": tuning.top_p}
        sampling = {"do_sample": True, **{key: value for key, value in sampling.items() if value is not None}}
        with torch.inference_mode():
            reused = self._read(prompt[:-1], say)
            ids = torch.tensor([prompt], device=self._model.device)
            self._model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                cache=self._cache,
                max_new_tokens=limit,
                stopping_criteria=[after_token],
                **({"do_sample": False} if tuning.temperature == 0 else sampling),
            )
        say(text[said:])
        written = len(self._cached) - len(prompt)
        ended = stopped or self._cached[-1] == self._tokenizer.eos_token_id
        return Usage(len(prompt), written, reused), written >= limit and not ended

    def _read(self, tokens: list[int], say: Callable[[str], None]) -> int:
        """Bring the cache to exactly `tokens`, and say how many of them it already held."""
        held = self._cached[: self._cache.get_seq_length()]
        pairs = enumerate(zip(held, tokens, strict=False))
        shared = next((at for at, (old, new) in pairs if old != new), min(len(held), len(tokens)))
        if surplus := self._cache.get_seq_length() - shared:
            self._cache.crop(-surplus)
        self._cached = tokens
        for start in range(shared, len(tokens), PROMPT_STRIDE):
            say("")
            ids = torch.tensor([tokens[start : start + PROMPT_STRIDE]], device=self._model.device)
            self._model(ids, cache=self._cache, logits_to_keep=1)
        return shared
