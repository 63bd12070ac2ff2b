"""A web page as Markdown, with its headings, lists, tables, code and links."""

import html_to_markdown

from sai.core.errors import ToolError
from sai.core.text import one_line


def html_to_text(html: str, url: str) -> str:
    """What a reader sees of the page at `url`, less its navigation and pictures. Links are made absolute."""
    options = html_to_markdown.ConversionOptions(
        base_url=url,
        extract_metadata=False,
        skip_images=True,
        compact_tables=True,
        exclude_selectors=["svg", "a[href^='data:']"],
        # Documentation keeps examples in tabs that are hidden at first, and some sites put the whole page in a form.
        hidden_content="reachable",
        preprocessing=html_to_markdown.PreprocessingOptions(remove_forms=False),
    )
    try:
        return (html_to_markdown.convert(html, options).content or "").strip()
    except (html_to_markdown.ConversionError, ValueError, RuntimeError) as error:
        raise ToolError(f"{url} cannot be read as HTML: {one_line(str(error), 300)}") from None
