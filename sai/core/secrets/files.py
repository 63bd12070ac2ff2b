"""Which files hold secrets, the values in them, and what is left of a file without them."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sai.core.decoding import decode, with_lf
from sai.core.secrets.values import (
    DESCRIBING_WORDS,
    PRIVATE_KEY_START,
    TOKEN_FORMS,
    credentials_in,
    has_secret_name,
    looks_random,
    looks_secret,
    words_of,
)

MAX_BYTES = 1 << 20
_MOST_SEARCHED = 16_000

_DOTENV = r"(?i)\.env([._-].+)?|.+\.env|\.dev\.vars(\..+)?"
_CREDENTIALS = r"""(?xi)
      id_(rsa|dsa|ecdsa|ed25519)[\w-]*(\.(bak|old))?
    | .+\.(p12|pfx|jks|keystore|ppk|kdbx) | .+\.tfstate([.\d]*\.backup)?
    | [._]netrc | \.(pypirc|pgpass|git-credentials|htpasswd|dockercfg|vault-token|s3cfg|boto) | (.+\.)?kubeconfig
    | \.?credentials(\.(json|toml|ya?ml|ini|csv))? | client_secret.*\.json | service[_-]?account.*\.json
"""
_KEY_OR_CERTIFICATE = r"(?i).+\.(pem|key|p8)"
_MAY_HOLD_A_TOKEN = r"""(?xi)
      \.(npmrc|envrc(\..+)?|flaskenv|yarnrc(\.yml)?|my\.cnf|sentryclirc|terraformrc) | .+\.tfvars(\.json)? | pip\.conf
    | (auth|token|local\.settings|\.?mcp)\.json | (key|keystore|signing)\.properties
    | \.?secrets?(\.[\w-]+)?\.(json|toml|ya?ml|ini|properties|txt) | \.secrets?
"""
_LOGINS = (".docker/config.json", ".kube/config")  # Their names alone say nothing.
_MAY_BE_A_KEY = r"(?i)\.?[\w-]+(\.(txt|json|asc|bak|old|dat|priv))?"
_HINT_OF_A_KEY = r"(?i)key|token|secret|cred|rsa|ed25519|priv|adminsdk|identity"
_TEMPLATE = r"(?i).*(\b|_)(example|sample|template|dist)\b.*|go\.env"
# Most files are source, and this is asked of every name in a project.
_SOURCE_ENDINGS = (".py", ".js", ".ts", ".tsx", ".jsx", ".go", ".rs", ".c", ".h", ".java", ".md", ".html", ".css")

_ASSIGNMENT = r"""(?xm) # As in: export TOKEN = "abc" # a note. A quoted value may run over several lines.
    ^[ \t#;]* (?:export[ \t]+)? (?P<name> //\S+?:\w+(?==) | "[\w.-]+" | [\w.@/\[\]-]+(?::registry)? )
    [ \t]*[=:](?!//)[ \t]*
    (?: "(?P<double>(?:[^"\\]|\\(?s:.))*)" .* | '(?P<single>[^']*)' .* | (?P<bare>.*?)(?:[ \t]+\#.*)? ) $\n?
"""
# Blanking "development", "127.0.0.1" or a plain address wherever it appears would garble ordinary text.
_ORDINARY = r".{0,7}|[a-z]{0,15}|[\d.:]{0,15}|\w+://[\w.:-]*(/[a-z\d_.]{0,12})*|[a-z_]{1,12}([./][a-z_]{1,12})+"
_STOCK_PASSWORDS = frozenset(
    {
        *("password", "postgres", "secret", "changeme", "example", "default", "testing", "development", "localhost"),
        *("database", "insecure", "placeholder", "required", "optional", "disabled", "enabled", "django", "rabbitmq"),
    }
)


class Assignment(NamedTuple):
    """One NAME=value, and the whole of its text."""

    name: str
    value: str
    text: str


def is_dotenv(name: str) -> bool:
    """Whether a file of this name sets variables for the project's programs."""
    return bool(re.fullmatch(_DOTENV, name))


def is_key(path: str) -> bool:
    """Whether this is named as a key or a store of keys is."""
    return bool(re.fullmatch(r"(?i).+\.(pem|key|p8|p12|pfx|jks|keystore)|id_[\w-]+", os.path.basename(path)))


def is_source(name: str) -> bool:
    """Whether a file of this name is code or prose. Most are, which settles that it is no secret."""
    return name.endswith(_SOURCE_ENDINGS) and not name.lower().startswith(".env")


def may_hold_secrets(path: str) -> bool:
    """By its project-relative path alone. If so, `holds_secrets` has the last word."""
    name = path.rpartition("/")[2]
    if is_source(name):
        return False
    if path.endswith(_LOGINS):
        return True
    named, may_be_a_key = _name_tests()
    # Reading every file would be too slow, so a key under another name is looked for at the top, or on a hint.
    likely = named(name) or (may_be_a_key(name) and (name == path or re.search(_HINT_OF_A_KEY, name)))
    return bool(likely) and not re.fullmatch(_TEMPLATE, name)


@functools.cache
def _name_tests() -> tuple[Callable[[str], object], Callable[[str], object]]:
    """Compiled on first use, and the four forms as one, since a project may have a million names."""
    forms = (_DOTENV, _CREDENTIALS, _KEY_OR_CERTIFICATE, _MAY_HOLD_A_TOKEN)
    any_form = "|".join(form.partition(")")[2] for form in forms)  # Each without its flags.
    return re.compile(any_form, re.VERBOSE | re.IGNORECASE).fullmatch, re.compile(_MAY_BE_A_KEY).fullmatch


def holds_secrets(file: str) -> bool:
    """For a file of which `may_hold_secrets` is true: by its name, or else by what is in it."""
    name = os.path.basename(file)
    if is_dotenv(name) or re.fullmatch(_CREDENTIALS, name) or file.endswith(_LOGINS):
        return True
    if re.fullmatch(_KEY_OR_CERTIFICATE, name):
        text = text_of(file)
        is_public = re.search("-----BEGIN |^(ssh|ecdsa)-", text) and not re.search(PRIVATE_KEY_START, text)
        return not is_public
    if re.fullmatch(_MAY_HOLD_A_TOKEN, name):
        text = text_of(file)
        return without_secrets(text) != text
    start = text_of(file, 4096).strip()
    return bool(re.match(rf'{PRIVATE_KEY_START}|\{{[^{{]*"private_key"\s*:', start) or re.fullmatch(TOKEN_FORMS, start))


def text_of(path: str | Path, limit: int = MAX_BYTES) -> str:
    """The start of a regular file in any encoding, else nothing: a command may have left a pipe there."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            return with_lf(decode(file.read(min(limit, os.fstat(file.fileno()).st_size)))[0])
    except OSError:
        return ""


def pieces(text: str) -> Iterator[Assignment]:
    """The whole text in order. A line that assigns nothing is its own value, with no name."""
    assignment, line = re.compile(_ASSIGNMENT), re.compile(r".*\n?")
    position = 0
    while position < len(text):
        if match := assignment.match(text, position):
            value = match["double"] or match["single"] or match["bare"] or ""
            yield Assignment(match["name"].strip('"'), value.strip(), match[0])
        else:
            match = line.match(text, position)
            assert match
            yield Assignment("", match[0].strip(), match[0])
        position = match.end()


def without_secrets(text: str) -> str:
    """A settings file, such as an .npmrc, less each line that holds a secret."""
    return "".join(piece.text for piece in pieces(text) if not is_secret_piece(piece))


def is_secret_piece(piece: Assignment) -> bool:
    """A value that only says where the secret is, such as ${NPM_TOKEN} or $(pass show npm), is none."""
    if re.fullmatch(r"\$\{?[A-Z_]+(:?-)?\}?|\$\(.*\)", piece.value):
        return False
    if not piece.name:
        return bool(credentials_in(piece.value)) or looks_random(piece.value)
    return looks_secret(piece.name, piece.value)


def values_in(text: str) -> set[str]:
    """What to blank, given the text of a secret file."""
    if "\0" in text:
        return set()
    try:
        return {value for name, given in _json_leaves(json.loads(text), "") for value in _if_secret(name, given)}
    except ValueError, RecursionError:
        pass
    values = set(re.findall(r"(?m)\bpassword[ \t]+(\S{6,})", text))  # as .netrc has it
    for name, value, _ in pieces(re.sub(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", "", text)):
        values |= _if_secret(name, value)
        is_described = bool(name) and not DESCRIBING_WORDS.isdisjoint(words_of(name)[-1:])
        is_structure = value.startswith(("#", "[", "-----", "$"))
        if not (is_described or is_structure or re.fullmatch(_ORDINARY, value)):
            values |= _lines_of(value.strip("\"'"))
    return values


def marked_values_in(text: str) -> set[str]:
    """What to blank, given any other file: only what is plainly marked as a password or a token."""
    assignments = re.finditer(_ASSIGNMENT, text[:_MOST_SEARCHED])
    named = (piece for match in assignments for piece in pieces(match[0]) if has_secret_name(piece.name))
    values = {value for piece in named for value in _if_secret(piece.name, piece.value.rstrip(",").strip('"'))}
    return values | set(filter(_is_distinctive, credentials_in(text[:_MOST_SEARCHED])))


def values_of(name: str, value: str) -> set[str]:
    """What to blank, given one secret variable."""
    values = {each for each in credentials_in(value) if _is_distinctive(each)}
    if has_secret_name(name) or not values:
        is_path = value.startswith(("/", "~/")) and os.path.lexists(os.path.expanduser(value))
        # SORT_KEY=created must not blank that word from all the source.
        is_a_word = bool(re.fullmatch("[a-z_]{1,15}", value)) and not re.search("(?i)pass|pw|secret|token|api", name)
        if _is_distinctive(value) and not (is_path or is_a_word):
            values |= _lines_of(value)
        elif name and value and not is_path:
            values.add(f"{name}={value}")
    return values


def _if_secret(name: str, value: str) -> set[str]:
    return values_of(name, value) if is_secret_piece(Assignment(name, value, "")) else set()


def _is_distinctive(value: str) -> bool:
    return len(value) >= 6 and value.lower() not in _STOCK_PASSWORDS


def _lines_of(value: str) -> set[str]:
    """Text is often seen a line at a time, so each long line of a key counts too."""
    lines = re.split(r"\n|\\n", value)
    if len(lines) == 1:
        return {value}
    return {line.strip() for line in lines if len(line.strip()) >= 12 and not line.startswith("-----")}


def _json_leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _json_leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _json_leaves(item, name)
