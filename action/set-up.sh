#!/usr/bin/env bash
# Lets bubblewrap start, and installs this copy of sai outside the project.
set -euo pipefail

if ! command -v bwrap >/dev/null; then
    sudo apt-get update -qq
    sudo apt-get install -y -qq bubblewrap
fi
# Ubuntu 24.04 keeps ordinary programs from making user namespaces.
if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
    sudo sysctl -q kernel.apparmor_restrict_unprivileged_userns=0
fi
if [ ! -x "$RUNNER_TEMP/sai-action/bin/sai" ]; then
    # -I, since the current folder is the project, whose own `venv.py` must not run here.
    "$PYTHON" -I -m venv "$RUNNER_TEMP/sai-action"
    "$RUNNER_TEMP/sai-action/bin/pip" install -q "$GITHUB_ACTION_PATH"
fi
