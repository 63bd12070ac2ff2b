"""Prices and windows of hosted models. Slow to import, so it is loaded on a thread while the model thinks."""

import genai_prices

from sai.core.messages import Usage


def look_up(provider: str, model: str, usage: Usage, cache_writes: int) -> tuple[float | None, int | None]:
    """The cost in dollars and the model's window, each None if unknown."""
    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=cache_writes,
        )
        price = genai_prices.calc_price(counts, model, provider_id=provider)
    except LookupError, ValueError:
        return None, None
    return float(price.total_price), price.model.context_window
