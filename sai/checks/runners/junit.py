"""JUnit XML, which most runners can write."""

import re
from collections.abc import Iterator
lazy from xml.etree import ElementTree
lazy from xml.etree.ElementTree import Element

from sai.checks.cases import Case, Status
from sai.checks.files import join
from sai.checks.runners.base import Reading

_PARAMETERS = re.compile(r"(\(.*\))?\[.*\]$")  # test_add[1-2], adds(int)[1]
_JVM_SOURCES = ("src/test/java/{}.java", "src/test/kotlin/{}.kt")


def read_junit(text: str, reading: Reading) -> Iterator[Case]:
    """Raises ValueError for what is not XML."""
    try:
        document = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"not valid XML: {error}") from None
    for element in document.iter("testcase"):
        title, owner = element.get("name", ""), element.get("classname", "")
        parameters = found[0] if (found := _PARAMETERS.search(title)) else ""
        name = title.removesuffix(parameters).removesuffix("()")
        test = title if owner in ("", title) else f"{owner}.{title}"
        status, message = _outcome(element)
        yield Case(test, status, _place(element, reading), name, message, parameters)


def read_collected(text: str, reading: Reading, build_folder: str) -> Iterator[Case]:
    """A copy of a report. Its first line is its path, which tells the module that it belongs to."""
    path, _, xml = text.partition("\n")
    module = join(reading.folder, path.rpartition(f"/{build_folder}/")[0])
    return read_junit(xml, reading._replace(folder=module))


def _outcome(element: Element) -> tuple[Status, str]:
    faults = [each for each in element if each.tag in ("failure", "error")]
    if not faults:
        is_skipped = element.find("skipped") is not None or element.get("status") in ("disabled", "notrun")
        return "skipped" if is_skipped else "passed", ""
    told = [(fault.text or "").strip() or fault.get("message", "") for fault in faults]
    return "failed", "\n".join(filter(None, [*told, element.findtext("system-out", "").strip()]))


def _place(element: Element, reading: Reading) -> str:
    owner = element.get("classname", "")
    stem = owner.partition("$")[0].replace(".", "/")
    guesses = [element.get("file", ""), owner, *(form.format(stem) for form in _JVM_SOURCES)]
    guesses += [f"{stem}.py", f"{stem.rpartition('/')[0]}.py"]
    for guess in guesses:
        path = reading.relative(guess) if guess.startswith("/") else join(reading.folder, guess)
        if not path.startswith("..") and reading.files.has("", path):
            return path
    return reading.folder
