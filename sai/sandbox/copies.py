"""Files that sai writes for commands to see in place of the real ones."""

import hashlib
import os
import re
import tempfile

from sai.core.policy import Policy
from sai.core.secrets import files
from sai.core.secrets.values import URL_CREDENTIALS
from sai.sandbox import host, user_paths
from sai.sandbox.layout import Mount, bundled_table

_CERTIFICATE_SETTING = r"""(?im)^\s*[\w-]*(?:cert|cafile|cainfo|ssl_verify)\w*\s*[=:]\s*["']?([/~][^"'\n]*)"""
# A folder or file of packages, as in pip's `find-links = /opt/wheels`.
_PACKAGE_SETTING = (
    r"""(?im)^\s*(?:constraint|find[-_]links|directory|local-registry)\s*=\s*["']?(?:file://)?([/~][^"'\s]*)"""
)
_MAVEN_CREDENTIALS = r"(?s)<(servers|proxies)>.*?</\1>|<([\w.-]*(?i:passw|token|secret)[\w.-]*)>[^<]*</\2>"


class Copies:
    """Each is named by its content, so none changes under a command that has it mounted."""

    def __init__(self, scratch: str) -> None:
        self._folder = f"{scratch}/copies"
        os.mkdir(self._folder)

    def holding(self, text: str, executable: bool = False) -> str:
        """The path of a file with this text."""
        data = text.encode(errors="surrogateescape")
        path = f"{self._folder}/{hashlib.sha256(data).hexdigest()[:24]}"
        if not os.path.exists(path):
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
                draft.write(data)
            os.chmod(draft.name, 0o500 if executable else 0o400)
            os.replace(draft.name, path)
        return path


def cleaned_settings(text: str) -> str:
    """A tool's settings without its credentials. An index keeps its address, or the tool would use the public one."""
    if text.lstrip().startswith("<"):
        return re.sub(_MAVEN_CREDENTIALS, "", re.sub(r"(?s)<!--.*?-->", "", re.sub(URL_CREDENTIALS, "://", text)))
    return files.without_secrets(re.sub(URL_CREDENTIALS, "://", text))


def user_settings(policy: Policy, copies: Copies) -> list[Mount]:
    """The user's settings for pip, npm, cargo and the like, and the certificates and packages that they name."""
    mounts, private = [], [*user_paths.private_folders(), str(policy.root)]
    for path in user_paths.existing(bundled_table("mounts")["paths"]["settings"]):
        # Only Java looks in the account's home folder when HOME names another.
        is_unused = user_paths.is_in_another_home(path) and "/.m2/" not in path
        if is_unused or not os.path.isfile(path) or path.startswith(f"{policy.root}/"):
            continue
        text = files.text_of(path)
        policy.secrets.add(files.marked_values_in(text))
        mounts.append(Mount("read", path, copies.holding(cleaned_settings(text))))
        named = (os.path.expanduser(each.strip()) for each in re.findall(_CERTIFICATE_SETTING, text))
        mounts += [Mount("read", each) for each in named if host.is_certificate(each)]
        for each in map(os.path.expanduser, re.findall(_PACKAGE_SETTING, text)):
            if os.path.exists(each) and not user_paths.is_too_broad(each, private):
                mounts.append(Mount("read", os.path.normpath(each)))
    return mounts
