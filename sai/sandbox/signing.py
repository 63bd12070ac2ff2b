"""Signs commits and tags for git in the sandbox, with keys that never enter it.

git there is given a script as its signing program. The script hands the text over a named pipe, and sai runs the
user's own program on it. Only the text comes from the sandbox: the program and the key are the user's settings.
"""

import contextlib
import os
import re
import select
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sai.core.errors import ToolError
from sai.core.paths import inside, trusted_program
from sai.core.text import one_line
from sai.sandbox import host
from sai.sandbox.git_settings import GitSettings
from sai.sandbox.layout import Mount

_SECONDS = 120  # long enough to type a passphrase, or touch a key
_MOST_BYTES = 1 << 22
_PROGRAMS = {"openpgp": "gpg", "ssh": "ssh-keygen", "x509": "gpgsm"}
_COMMIT_OR_TAG = (
    rb"tree [0-9a-f]{40,64}\n(parent \w+\n)*author .+\ncommitter .+\n|object [0-9a-f]{40,64}\ntype \w+\ntag "
)
_SCRIPT = r"""#!{bash}
case " $* " in
    *" -bsau "*) input=/dev/stdin output= ;;
    *" -Y sign "*) input=${{!#}} output=${{!#}}.sig ;;
    *) exec {usual} "$@" ;;
esac
{{ cat "$input"; printf '\0'; }} > {folder}/text
{{ read -r -d '' status; IFS= read -r -d '' signature; IFS= read -r -d '' said; }} < {folder}/signature
printf %s "$said" >&2
if [ "$output" ]; then printf %s "$signature" > "$output"; else printf %s "$signature"; fi
exit "$status"
"""


class Signing(NamedTuple):
    """What a command needs so that its git can sign."""

    mounts: list[Mount]
    git_settings: dict[str, str]


def is_wanted(settings: GitSettings, command: str) -> bool:
    """Whether the user signs, or this command asks to."""
    is_set_up = settings.is_on("commit.gpgsign") or settings.is_on("tag.gpgsign") or settings.get("user.signingkey")
    return bool(is_set_up or re.search(r"\s(-[a-z]*S|-s|--gpg-sign|--sign)\b", command))


@contextlib.contextmanager
def signing(settings: GitSettings, top: str, bash: str, scratch: str, notes: list[str]) -> Iterator[Signing]:
    """Serves one command in the working tree `top`. Why a signature failed is added to `notes`."""
    form = settings.get("gpg.format") or "openpgp"
    usual = _PROGRAMS.get(form, "gpg")
    with tempfile.TemporaryDirectory(dir=scratch) as folder, contextlib.ExitStack() as opened:
        script = Path(folder, "sign")
        script.write_text(_SCRIPT.format(bash=bash, usual=usual, folder=shlex.quote(folder)))
        script.chmod(0o500)
        texts, signatures = (opened.enter_context(_pipe(f"{folder}/{name}")) for name in ("text", "signature"))
        ended, end = os.pipe()
        opened.callback(os.close, ended)

        def serve() -> None:
            for text in _texts(texts, ended):
                try:
                    status, signature, said = _sign(text, form, settings, top)
                except (OSError, ToolError, subprocess.TimeoutExpired) as error:
                    status, signature, said = 1, b"", str(error).encode()
                if status:
                    notes.append(f"The user's key could not sign: {one_line(os.fsdecode(said), 400)} Tell the user.")
                with contextlib.suppress(OSError):
                    os.write(reply, b"%d\0%s\0%s\0" % (status, signature, said[:2000].replace(b"\0", b"")))
            for each in (texts, reply):
                os.close(each)

        # The thread has its own descriptors, since it may outlast a command that is killed in mid-signature.
        texts, reply = os.dup(texts), os.dup(signatures)
        threading.Thread(target=serve, daemon=True).start()
        opened.callback(os.close, end)
        mounts = [Mount("read", folder), Mount("write", f"{folder}/text")]
        overrides = {f"gpg.{form}.program": str(script)}
        if form == "ssh":
            overrides["user.signingkey"] = "kept-outside-the-sandbox"
        yield Signing(mounts, overrides)


@contextlib.contextmanager
def _pipe(path: str) -> Iterator[int]:
    """Open at both ends, so that neither side waits for the other to open it."""
    os.mkfifo(path, 0o600)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        yield pipe
    finally:
        os.close(pipe)


def _texts(pipe: int, ended: int) -> Iterator[bytes]:
    readable, pending = select.poll(), b""
    readable.register(pipe, select.POLLIN)
    readable.register(ended, select.POLLIN)
    while ended not in dict(readable.poll()) and len(pending) < _MOST_BYTES:
        *whole, pending = (pending + os.read(pipe, 1 << 16)).split(b"\0")
        yield from whole


def _sign(text: bytes, form: str, settings: GitSettings, top: str) -> tuple[int, bytes, bytes]:
    if not re.match(_COMMIT_OR_TAG, text):
        raise ToolError("only a commit or a tag is signed.")
    program, key = _program(form, settings, top), settings.get("user.signingkey")
    if form != "ssh":
        signer = re.search(rb"(?m)^(?:committer|tagger) (.*>)", text)
        return _run([program, "--status-fd=2", "-bsau", key or os.fsdecode(signer[1] if signer else b"")], text, top)
    if not key and (lookup := settings.get("gpg.ssh.defaultkeycommand", users_only=True)):
        key = os.fsdecode(_run(shlex.split(lookup), b"", top)[1]).partition("\n")[0]
    if not key:
        raise ToolError("user.signingkey is not set.")
    with tempfile.TemporaryDirectory() as folder:
        key_file, buffer = os.path.join(top, os.path.expanduser(key)), Path(folder, "buffer")
        if key.startswith(("key::", "ssh-", "ecdsa-", "sk-")):
            key_file = f"{folder}/key.pub"
            Path(key_file).write_text(key.removeprefix("key::"))
        buffer.write_bytes(text)
        status, _, said = _run([program, "-Y", "sign", "-n", "git", "-f", key_file, str(buffer)], b"", top)
        return status, b"" if status else buffer.with_suffix(".sig").read_bytes(), said


def _program(form: str, settings: GitSettings, top: str) -> str:
    keys = [f"gpg.{form}.program", *(["gpg.program"] if form == "openpgp" else [])]
    usual = _PROGRAMS.get(form, "gpg")
    named = next(filter(None, map(settings.get, keys)), usual)
    if named not in (usual, "gpg2", *(settings.get(key, users_only=True) for key in keys)):
        raise ToolError(f"the repository's own config names {named}, and only a program in ~/.gitconfig is run.")
    named = os.path.expanduser(named)
    program = named if os.path.isabs(named) else "/" not in named and trusted_program(named, Path(top))
    if not program or inside(os.path.realpath(program), top):
        raise ToolError(f"{named} is missing or is part of the project, whose code never runs outside the sandbox.")
    return program


def _run(command: list[str], text: bytes, top: str) -> tuple[int, bytes, bytes]:
    environment = os.environ | {"PATH": os.pathsep.join(host.path_folders(Path(top)))}
    done = subprocess.run(command, input=text, capture_output=True, cwd="/", env=environment, timeout=_SECONDS)
    return abs(done.returncode), done.stdout, done.stderr
