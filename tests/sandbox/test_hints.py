from sai.core.policy import Policy
from sai.sandbox.hints import about_sandbox
from sai.sandbox.layout import Access


def test_a_missing_module_is_not_blamed_on_the_network(project):
    outputs = ("ModuleNotFoundError: No module named 'x'", "FileNotFoundError: x", "getaddrinfo ENOTFOUND site.test")
    assert [bool(about_sandbox(each, True, Access(), Policy(project))) for each in outputs] == [False, False, True]
