"""The working diff, for a specialist who reviews it."""

from sai.core.errors import ToolError
from sai.sandbox.sandbox import Access, Sandbox

_LIMIT = 60_000
# Before the first commit, the comparison is with the empty tree.
_COMMAND = """git rev-parse --git-dir >/dev/null 2>&1 || exit 0
base=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)
git diff --no-ext-diff --no-textconv --relative "$base" -- . {secrets}
git ls-files -z --others --exclude-standard -- . {secrets} | {{
  count=0
  while IFS= read -r -d '' file; do
    if (( ++count > 50 )); then echo "new file, not shown: $file"
    else git diff --no-ext-diff --no-textconv --no-index -- /dev/null "$file" || true; fi
  done
}}
""".format(secrets="':(exclude,glob,icase)**/*.env' ':(exclude,glob,icase)**/.env.*'")


async def working_diff(sandbox: Sandbox) -> str:
    """Staged, unstaged and new files against HEAD; empty outside a repository, or where no command may run unasked."""
    if not sandbox.enabled:
        return ""
    try:
        outcome = await sandbox.run(_COMMAND, Access(), 30, limit=_LIMIT)
    except ToolError:
        return ""
    return outcome.output
