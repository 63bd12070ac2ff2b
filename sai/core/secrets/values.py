"""Telling a secret from a setting, by its name and by the look of its value."""

import os
import re

TOKEN_FORMS = r"""(?x) (?: # Each starts with the prefix that its issuer documents, as in ghp_ for GitHub.
      gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{40,} | glpat-[\w-]{20,}
    | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | ya29\.[\w-]{30,} | GOCSPX-[\w-]{24,}
    | sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[A-Za-z0-9]{32,} | gsk_[A-Za-z0-9]{40,} | xai-[A-Za-z0-9]{40,}
    | hf_[A-Za-z0-9]{30,} | [sr]k_(?:live|test)_[A-Za-z0-9]{20,} | whsec_[A-Za-z0-9]{24,}
    | xox[abeprs]-[A-Za-z0-9-]{20,} | SG\.[\w-]{22}\.[\w-]{43} | npm_[A-Za-z0-9]{36} | pypi-AgE[\w-]{40,}
    | dop_v1_[a-f0-9]{64} | shp(?:at|ca|ss)_[a-fA-F0-9]{32} | hvs\.[\w-]{24,} | dckr_pat_[\w-]{24,}
    | AGE-SECRET-KEY-1[A-Z0-9]{58}
)"""
PRIVATE_KEY_START = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
URL_CREDENTIALS = r"://(?P<user>[^/\s:@]*)(?::(?P<password>[^/\s]*))?@"

_SECRET_WORDS = frozenset(
    {
        *("key", "keys", "pass", "pw", "pwd", "passphrase", "pin", "pat", "auth", "authorization", "bearer", "jwt"),
        *("cred", "creds", "salt", "pepper", "cookie", "session", "signature", "webhook", "mnemonic", "otp", "totp"),
    }
)
DESCRIBING_WORDS = frozenset(
    {
        *("name", "title", "host", "hosts", "domain", "origin", "origins", "url", "uri", "endpoint", "registry"),
        *("dir", "path", "root", "file", "module", "class", "mode", "env", "environment", "level", "region", "zone"),
        *("tz", "timezone", "locale", "lang", "user", "username", "db", "database", "bucket", "queue", "prefix"),
        *("version", "model", "driver", "backend", "engine", "connection", "image", "tag", "format", "options"),
        *("provider", "algorithm", "type", "method", "issuer", "audience", "scope", "ttl", "lifetime", "timeout"),
    }
)
"""The last word of a name whose value is no secret, unless it looks like one."""
_SECRET_STEMS = r"secret|passw|token(?!iz)|credential|(?:api|access|private|master|license)key|extraheader"
_HARMLESS_NAMES = r"(?i)PWD|OLDPWD|GOAUTH|COREPACK_INTEGRITY_KEYS|XDG_SESSION_\w+|DESKTOP_SESSION|always-auth"
_DIGEST_WORDS = frozenset({"sha", "commit", "hash", "rev", "revision", "ref", "version", "digest", "hostname", "id"})
_SWITCHES = frozenset({"", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"})
_SECRET_INSIDE = r"""(?xi) # As in "host=db password=hunter2", "?token=abc" or "-Ddb.password=x".
    (?:passw(?:or)?d|pwd|secret|token|api_?key|accountkey|\bsig) ["']? \s* [=:] \s* ["']? (?P<value>[^\s;&"',]{4,})
"""


def looks_secret(name: str, value: str) -> bool:
    """Whether a variable or a setting must be kept from commands and from the model."""
    if value.lower() in _SWITCHES or re.fullmatch(_HARMLESS_NAMES, name):
        return False
    words = words_of(name)
    if has_secret_name(name):
        # MAX_TOKENS=100 and TOKEN_LIFETIME=3600 are amounts, but CARD_PIN=1234 is not.
        is_amount = bool(re.fullmatch(r"\d{1,6}", value)) and (words[-1] == "tokens" or not has_secret_name(words[-1]))
        return not is_amount
    if credentials_in(value) or re.search(PRIVATE_KEY_START, value):
        return True
    names_a_digest = bool(words) and words[-1] in _DIGEST_WORDS
    return not names_a_digest and looks_random(value)


def has_secret_name(name: str) -> bool:
    """True of DB_PASS, apiKey and PGPASSWORD, but not of KEYBOARD, or of SESSION_DRIVER, which only describes one."""
    if re.fullmatch(_HARMLESS_NAMES, name):
        return False
    words = words_of(name)
    if "webhook" not in words and not DESCRIBING_WORDS.isdisjoint(words[-1:]):
        return False
    return not _SECRET_WORDS.isdisjoint(words) or any(re.search(_SECRET_STEMS, word) for word in words)


def words_of(name: str) -> list[str]:
    """The lower-case words of SNAKE_CASE, camelCase or dotted.names."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def credentials_in(text: str) -> list[str]:
    """The tokens of well-known form, the passwords in addresses, and the like."""
    found = re.findall(TOKEN_FORMS, text)
    found += [match["value"] for match in re.finditer(_SECRET_INSIDE, text)]
    for match in re.finditer(URL_CREDENTIALS, text):
        if match["password"]:
            found.append(match["password"])
        elif len(match["user"]) >= 16 or looks_random(match["user"]):  # A token in the user's place.
            found.append(match["user"])
    # ${NPM_TOKEN} only says where the secret is.
    return [each for each in found if not each.startswith("$")]


def looks_random(text: str) -> bool:
    """Whether it holds a word that a machine made up. The names of this machine's folders do not count."""
    without_paths = re.sub(r"(?<![:/])/[\w.@+-]+/[^\s:;,]*|(?<=:)/[\w.@+-]+/[^\s:;,]*", _unless_a_path, text)
    return any(_is_random_word(word) for word in re.findall(r"[A-Za-z0-9]{8,}", without_paths))


def _unless_a_path(match: re.Match[str]) -> str:
    top_folder = "/" + match[0].split("/")[1]
    return " " if os.path.isdir(top_folder) else match[0]


def _is_random_word(word: str) -> bool:
    """7f3a91c2 and xQzPwLmKrTvBnYhG are; python311, x86_64 and AbstractSingletonFactory are not."""
    if len(re.findall(r"\d+|\D+", word)) >= 5:
        return True
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)
    return len(word) >= 16 and len(word) / len(runs) < 3.2
