"""Document search: recall on the Debian Developer's Reference, and query time over 10,000 pages.

    apt-get download developers-reference && dpkg -x developers-reference_*.deb manual
    python benchmarks/recall.py manual/usr/share/developers-reference/developers-reference.pdf

The questions are model-labelled, against version 12.18. A passage is a hit if it holds the question's evidence.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from sai.llm.llm import LLM
from sai.retrieval.documents.library import Documents
from sai.retrieval.documents.sources import pages_of

QUESTIONS = {
    "Who has to vouch for me before I can apply to be a developer?": "you need an existing Debian Developer to support",
    "What should I prepare in case I lose my key?": "of your revocation certificate",
    "How often are keyring updates processed?": "processed at least once a month",
    "Is it OK to send one message to several mailing lists?": "Cross-posting (sending the same message",
    "Can I keep personal files on the project's servers?": "material that doesn't relate to Debian",
    "Where do I see which machines Debian has?": "current list of Debian machines",
    "How do I change where my debian.org mail is forwarded?": "db.debian.org/forward.html",
    "How many times a day is testing updated?": "launched twice each day",
    "What changes are allowed during the freeze?": "No changes are allowed into testing except",
    "Do developers get logins on the mirrors?": "do not have accounts on these machines",
    "When was Alioth shut down?": "turned off in June 2018",
    "What severity should the bug announcing a new package have?": "must be set to wishlist",
    "Do I have to upload the upstream tarball again with every revision?": "will not need to be re-uploaded",
    "What kind of packages qualify for stable-updates?": "need to be current to be useful",
    "Why is my brand new package taking so long to reach the archive?": "When uploads are handled manually",
    "A user reported a bug but just didn't read the docs. What do I do?": "just close the bug with enough",
    "May I slip other fixes into a security upload?": "not directly related to fixing the vulnerability",
    "From which distributions can I ask for a package to be removed?": "removals can only be done for",
    "What should I look into before bringing back a deleted package?": "check why the package was removed",
    "How do I sign an upload that I built on a porter machine?": "you can run debsign on your .changes",
    "How do I contact the people who run the buildds?": "debian-wb-team@lists.debian.org",
    "Who is responsible if my NMU breaks something?": "you are responsible for the possible problems",
    "Do I need permission to take over an orphaned package?": "need permission from anybody to adopt",
    "How do I add a co-maintainer?": "process of adding a new co-maintainer",
    "Can a package migrate before it is built on all architectures?": "Just plainly no",
    "Why use helper scripts in debian/rules?": "rationale for using helper scripts",
    "Should I write X Windows or X11 in a description?": "not X Windows",
    "I forgot to mention a bug number in the changelog. How do I close it?": "didn't mention the bug number",
    "When is it appropriate to show a debconf note?": "Only use notes for important notes",
    "Can I say he or she in my templates?": "gender-neutral constructions",
    "What if the program I package has no man page?": "does not have such manual pages",
    "Does the name of the top folder in the upstream tarball matter?": "does not matter, and is forgotten",
    "How should debug symbols for Python extensions be shipped?": "right way to package Python extension",
    "How do I check whether a bug has already been reported?": "bug is not already filed",
    "What are the NMU rules at a bug squashing party?": "party have special rules for NMU",
    "What are the steps of sponsoring someone's package?": "The sponsor reviews the source package",
    "How should I tag a bug that contains a translation?": "both the patch and l10n tags",
    "Am I allowed to fix a typo in a translation myself?": "never edit the translations",
    "Which tool shows the differences between two ISO images?": "compare two tarballs, ISO images",
    "Is there something that finds dead links in my packaging?": "the Debian Url ChecKer",
}


def holds(text: str, evidence: str) -> bool:
    return "".join(evidence.split()) in "".join(text.replace("-\n", "").split()).replace("\u2019", "'")


async def recall(manual: Path, pages: list[str], embedder: LLM | None) -> None:
    if missing := [evidence for evidence in QUESTIONS.values() if not any(holds(page, evidence) for page in pages)]:
        raise SystemExit(f"this is not the manual that the questions were written for; it lacks {missing}")
    documents = Documents(manual, embedder=embedder)
    started = time.perf_counter()
    await documents.refresh()
    print(f"indexed {len(pages)} pages in {time.perf_counter() - started:.1f} s")
    hits = []
    for question, evidence in QUESTIONS.items():
        hits.append([holds(passage.text, evidence) for passage in await documents.search(question)])
        if not any(hits[-1]):
            print(f"  missed: {question}")
    for depth in (1, 3, documents.count):
        print(f"evidence in the top {depth}: {sum(any(each[:depth]) for each in hits)} of {len(hits)}")


async def speed(folder: Path, pages: list[str], embedder: LLM | None) -> None:
    """Copies of the manual's pages, so that each word is as common as it is in real text on one subject."""
    folder.mkdir()
    for file in range(100):
        (folder / f"{file}.txt").write_text("\n\n".join(pages[(file * 100 + page) % len(pages)] for page in range(100)))
    documents = Documents(folder, embedder=embedder)
    started = time.perf_counter()
    await documents.refresh()
    print(f"indexed 10,000 pages of text ({documents.status().passages:,} passages)", end=" ")
    print(f"in {time.perf_counter() - started:.1f} s")
    times = []
    for question in QUESTIONS:
        started = time.perf_counter()
        await documents.search(question)
        times.append((time.perf_counter() - started) * 1000)
    print(f"query: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manual", type=Path)
    parser.add_argument("--embedding-model", help="such as ollama/all-minilm")
    parser.add_argument("--base-url", help="an OpenAI-compatible server that has the embedding model")
    args = parser.parse_args()
    embedder = None
    if name := args.embedding_model:
        embedder = LLM(name, args.base_url) if args.base_url else LLM.from_name(name)
    pages = [page.text for page in pages_of(args.manual)]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = scratch
        await recall(args.manual, pages, embedder)
        await speed(Path(scratch, "copies"), pages, embedder)


if __name__ == "__main__":
    asyncio.run(main())
