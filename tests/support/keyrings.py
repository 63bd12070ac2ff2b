"""A keyring in memory, in place of the system's."""

import contextlib

import keyring
from keyring.backend import KeyringBackend


class MemoryKeyring(KeyringBackend):
    priority = -1

    def __init__(self):
        self.keys = {}

    def get_password(self, service, name):
        return self.keys.get(name)

    def set_password(self, service, name, key):
        self.keys[name] = key

    def delete_password(self, service, name):
        del self.keys[name]


@contextlib.contextmanager
def memory_keyring():
    before = keyring.get_keyring()
    keyring.set_keyring(memory := MemoryKeyring())
    try:
        yield memory
    finally:
        keyring.set_keyring(before)
