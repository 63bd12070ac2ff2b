"""The working diff, for a specialist who reviews it."""

from sai.core.errors import ToolError
from sai.sandbox.sandbox import Access, Sandbox
lazy from sai.core.diffs import by_file

_LIMIT = 60_000
# Nobody approves this script, and the sandbox may be off, so it blanks each setting by which git runs a program.
_SCRIPT = r"""unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY
git rev-parse --git-dir >/dev/null 2>&1 || exit 0
export GIT_ALLOW_PROTOCOL=none GIT_CONFIG_COUNT=0
override() { export "GIT_CONFIG_KEY_$GIT_CONFIG_COUNT=$1" "GIT_CONFIG_VALUE_$((GIT_CONFIG_COUNT++))=$2"; }
filters=$(git config --name-only --get-regexp "^filter[.]")
while IFS= read -r key; do [[ $key ]] && override "$key" ""; done <<<"$filters"
override core.fsmonitor ""
override core.hooksPath /dev/null

show() { git -c core.quotePath=false diff --src-prefix=a/ --dst-prefix=b/ --no-color --no-ext-diff --no-textconv \
  --ignore-submodules=dirty --submodule=short "$@"; }
paths=(. ':(exclude,glob,icase)**/*.env' ':(exclude,glob,icase)**/.env.*')
show --relative "$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)" -- "${paths[@]}"
git ls-files -z --others --exclude-standard -- "${paths[@]}" | while IFS= read -r -d '' file; do
  if (( ++count > 50 )); then echo "new file, not shown: $file"; else show --no-index -- /dev/null "$file"; fi
done
"""


async def working_diff(sandbox: Sandbox) -> str:
    """Staged, unstaged and new files against HEAD; empty outside a repository, or where no command can run."""
    try:
        diff = (await sandbox.run(_SCRIPT, Access(), 30, limit=_LIMIT)).output
    except ToolError:
        return ""
    # A tracked secret is not masked, and with the sandbox off none is.
    return "".join(part.text for part in by_file(diff) if not _names_a_secret(part.paths, sandbox))


def _names_a_secret(paths: list[str], sandbox: Sandbox) -> bool:
    return any(sandbox.policy.is_secret(path.strip('"')) for path in paths)
