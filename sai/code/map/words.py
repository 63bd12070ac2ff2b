"""The words of a request, of a path and of code, in the form in which they are compared."""

import re
from collections.abc import Iterator
from itertools import islice

MOST_TERMS = 40

_COMMON = """a about add added adds after all allow allows also an and any are as at be been before but by can change
chore could do does don feat fix fixed fixes fixing for from has have how i if in instead into is it its make me more
my no not now of on only or our please s should so some t than that the their them then there these this to too update
updated us use used using was we were what when where which while why will with would you"""
_STOP_WORDS = frozenset(_COMMON.split())
_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z\d]+")
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z0-9]+[A-Z][A-Za-z0-9]*")
_DEFINITION = re.compile(
    r"""(?mx) \n [ \t]*
    (?:
        (?: (?:export|default|async|pub(?:\(\w+\))?|public|private|protected|static|abstract|final|unsafe) \ )*
        (?: def | class | function\*? | func (?:\ \([^)\n]*\))? | fn | fun | struct | enum | trait | interface )
        \ (\w+) (?= \s* [(:<{\[] | \ (?:extends|implements) | $ )         # pub fn parse(
      | (?<=\n) (?:export\ )? (?:const|type) \ (\w+) (?= \ ?[=:<] | \ struct | \ interface )  # const parse =
      | (?:public|private|protected) \ [\w<>\[\],. ]{0,80}? (\w+) \(     # public int parse(
      | (?<=\n) [A-Za-z][\w *()]{0,80}? [ *] (\w+) \( [^;\n]* \) \s* \{  # int parse(char *text) {
    )"""
)


def parts_of(text: str) -> list[str]:
    """`parseHTTPDate` and `parse_http_date` both give parse, http and date."""
    return [part.lower() for part in _PART.findall(text)]


def terms_of(request: str) -> list[str]:
    """What to look for, most telling first: each name as a whole, then the single words."""
    text = re.sub(r"https?://\S+", " ", request if len(request) < 3000 else f"{request[:2000]} {request[-1000:]}")
    names = [parts_of(name) for name in re.findall(r"\w+", text)]
    phrases = dict.fromkeys(" ".join(parts) for parts in names if len(parts) > 1)
    words = dict.fromkeys(part for parts in names for part in parts if len(part) > 1 and part not in _STOP_WORDS)
    return [*islice(phrases, MOST_TERMS // 4), *words][:MOST_TERMS]


def searchable(text: str) -> str:
    """SQLite splits words at underscores but not at capitals, so each camel-case name is added in pieces."""
    names = dict.fromkeys(_CAMEL_CASE.findall(text))
    return f"{text}\n{' '.join(parts_of(' '.join(names)))}"


def definitions_in(text: str) -> Iterator[tuple[str, int]]:
    """Names, each with its offset in the text. A parser would be exact, but is too slow for every file of a project."""
    for found in _DEFINITION.finditer(f"\n{text}"):
        yield next(filter(None, found.groups())), found.start()
