import asyncio
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.core.errors import ConfigError, ModelError, SaiError
from sai.core.events import discard
from sai.retrieval.documents import index
from sai.retrieval.documents.library import Documents
from sai.retrieval.documents.words import chunks, query_words
from sai.tools.documents import passages_for
from support.pdfs import PICTURE, write_pdf
from support.projects import write_files

pytestmark = pytest.mark.anyio


class Embedder:
    """A model that knows two topics."""

    name = "topics"

    def __init__(self):
        self.seen = []
        self.down = False

    async def embed(self, texts):
        if self.down:
            raise ModelError("connection refused")
        self.seen += texts
        topics = [("car", "automobile"), ("dog", "puppy")]
        return [[sum(word in text for word in topic) - 0.1 for topic in topics] for text in texts]


async def cited(documents, query):
    return [passage.citation for passage in await documents.search(query)]


async def notices(documents):
    seen = []

    async def emit(event):
        seen.append(event.text)

    await documents.refresh(emit)
    return seen


async def test_a_pdf_is_cited_by_page_and_text_by_line(project):
    write_pdf(project / "Manual.PDF", "Welcome", b"", "Refunds are paid in thirty days")
    write_files(project, {"notes/a.md": "\n\nShipping is free."})
    documents = Documents(project)
    assert await cited(documents, "When is my refund paid?") == ["Manual.PDF, page 3"]
    assert await cited(documents, "shipping") == ["notes/a.md, line 3"]
    assert str(documents.status()) == f"{project}\n2 files, 4 pages, 3 passages, 0 embedded"


async def test_only_changed_files_are_indexed_again_in_a_later_run(project):
    write_files(project, {"a.md": "apples", "b.md": "pears", "c.md": "plums"})
    assert await notices(Documents(project)) != []
    assert await notices(Documents(project)) == []
    write_files(project, {"b.md": "quinces"})
    (project / "c.md").unlink()
    documents = Documents(project)
    assert await notices(documents) == ["indexing b.md (2 of 2)"]
    assert await cited(documents, "pears plums") == []
    assert await cited(documents, "quinces") == ["b.md, line 1"]
    with index.open_index() as stored:
        assert project / "c.md" not in stored.entries("1200/200")


async def test_documents_of_another_set_are_never_found(project):
    write_files(project, {"mine.md": "salary bands", "theirs.md": "salary of the boss"})
    await Documents(project / "theirs.md", embedder=Embedder()).refresh()
    assert await cited(Documents(project / "mine.md", embedder=Embedder()), "boss salary") == ["mine.md, line 1"]


async def test_removing_and_adding_take_effect_at_once(project):
    write_files(project, {"a.md": "fruit", "old/b.md": "fruit"})
    documents = Documents([project])
    assert len(await cited(documents, "fruit")) == 2
    documents.remove(project / "old")
    assert await cited(documents, "fruit") == ["a.md, line 1"]
    documents.add(project / "old/b.md")
    assert sorted(await cited(documents, "fruit")) == ["a.md, line 1", "b.md, line 1"]
    documents.remove(project)
    assert not documents
    with pytest.raises(ConfigError, match="not among"):
        documents.remove(project)


async def test_files_of_one_name_are_cited_apart(project):
    write_files(project, {"x/a.md": "fruit", "y/a.md": "fruit"})
    assert len(set(await cited(Documents([project / "x", project / "y"]), "fruit"))) == 2


async def test_secrets_links_out_and_pipes_are_not_read(project, tmp_path):
    write_files(tmp_path, {"outside/private.md": "decoy"})
    hidden = [".env", ".env.txt", "prod.env", ".git/a.md", "node_modules/a.md"]
    write_files(project, {"a.md": "fine", **dict.fromkeys(hidden, "decoy")})
    (project / "out.md").symlink_to(tmp_path / "outside/private.md")
    (project / "folder").symlink_to(tmp_path / "outside")
    (project / "in.md").symlink_to(".env")
    (project / "loop.md").symlink_to("loop.md")
    os.mkfifo(project / "pipe.md")
    assert await cited(Documents(project), "decoy fine") == ["a.md, line 1"]
    for name in (".env", "prod.env", "in.md", "pipe.md", "missing.md"):
        with pytest.raises(ConfigError):
            Documents(project / name)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda folder: write_pdf(folder / "a.pdf", PICTURE), "scanned"),
        (lambda folder: write_pdf(folder / "a.pdf", "text", password="decoy"), "encrypted"),
        (lambda folder: write_files(folder, {"a.pdf": "%PDF-1.4 cut"}), "not a readable PDF"),
        (lambda folder: write_files(folder, {"a.txt": b"\0\1\2"}), "not text"),
        (lambda folder: write_files(folder, {"a.txt": " \n"}), "no text"),
        (lambda folder: write_files(folder, {"a.docx": "x"}), "holds no documents"),
    ],
)
async def test_unreadable_documents_fail_every_time(project, make, cause):
    make(project)
    documents = Documents(project)
    for _ in range(2):
        with pytest.raises(SaiError, match=cause):
            await passages_for(documents, "text", 5000, discard)


async def test_a_partly_scanned_pdf_is_used_with_a_warning(project):
    documents = Documents(write_pdf(project / "a.pdf", "cover", PICTURE, PICTURE, password=""))
    assert "a.pdf: 2 pages of pictures cannot be searched without OCR" in await notices(documents)
    assert await cited(documents, "cover") == ["a.pdf, page 1"]


async def test_a_damaged_index_names_the_remedy(project, home):
    documents = Documents(write_files(project, {"a.md": "fruit"}))
    await documents.refresh()
    next(home.rglob("*.sqlite")).write_bytes(b"damaged" * 100)
    with pytest.raises(SaiError, match=r"delete .*sqlite"):
        await documents.search("fruit")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
async def test_windows_files_read_the_same(project, codec):
    write_files(project, {"a.txt": "\r\nCafé hours\r\n".encode(codec)})
    (passage,) = await Documents(project).search("CAFE")
    assert (passage.line, passage.text) == (2, "Café hours")


@pytest.mark.parametrize(
    ("text", "other", "query"),
    [
        ("退款将在三十天内到账。", "运费由买家承担。", "退款需要多久"),
        ("パスワ\nードを変更するには", "電源を入れます", "ﾊﾟｽﾜｰﾄﾞ"),
        ("我家有一只猫和鱼", "天气很好", "猫"),
        ("การคืนเงินใช้เวลาสามสิบวัน", "ส่งฟรี", "คืนเงิน"),
        ("환불은 삼십일 걸립니다", "배송 무료", "환불이"),
        ("किताब यहाँ है", "कुत्ता बाहर", "किताब"),
        ("an experienced devel-\noper", "other", "developers"),
        ("Refunds take a while, as the bank is slow", "4.2 Refunds . . . . . . . . . . 12\n" * 4, "refunds"),
        ("Latte ........ 4\nTea ........ 2\nMocha ........ 5\nEspresso ........ 3", "other", "espresso"),
    ],
)
async def test_words_are_found_however_they_are_set(project, text, other, query):
    write_files(project, {"a.txt": other, "b.txt": text})
    assert (await cited(Documents(project), query))[0] == "b.txt, line 1"


@pytest.mark.parametrize("query", ['"fruit', "NOT fruit*", "text: NEAR(fruit", "fruit'; DROP --", "fruit\0\ud800"])
async def test_a_query_stays_text(project, query):
    assert await cited(Documents(write_files(project, {"a.md": "fruit"})), query) == ["a.md, line 1"]


@given(st.text())
def test_no_query_word_can_close_its_quotes(query):
    assert not any('"' in word for word in query_words(query))


async def test_a_word_too_common_to_rank_in_full_still_finds_passages(project, monkeypatch):
    monkeypatch.setattr(index, "MAX_RANKED", 3)
    documents = Documents(write_files(project, {f"{n}.md": f"common rare{n}" for n in range(5)}))
    assert await cited(documents, "common rare4") == ["4.md, line 1"]
    assert len(await cited(documents, "common absent")) == 5


@given(st.lists(st.sampled_from([" ", "\n", "\n\n", "。", ""]), max_size=80), st.integers(20, 60), st.integers(0, 10))
def test_chunks_lose_nothing_and_know_their_line(gaps, size, overlap):
    marks = [chr(0x4E00 + number) for number in range(len(gaps))]
    text = "".join(mark + gap for mark, gap in zip(marks, gaps, strict=True))
    found = list(chunks(text, size, overlap))
    assert set(marks) <= set("".join(piece for _, piece in found))
    assert all(len(piece) <= size and piece.split("\n")[0] in text.split("\n")[line - 1] for line, piece in found)


async def test_embeddings_find_what_words_miss_and_are_made_once(project):
    write_files(project, {"a.md": "a dog barks", "b.md": "the automobile is red"})
    embedder = Embedder()
    assert await cited(Documents(project, embedder=embedder, count=1), "car") == ["b.md, line 1"]
    write_files(project, {"a.md": "a dog sleeps"})
    assert await cited(Documents(project, embedder=embedder, count=1), "puppy") == ["a.md, line 1"]
    assert embedder.seen[3:] == ["a dog sleeps", "puppy"]


async def test_a_failed_embedding_is_an_error_and_is_made_up_later(project):
    documents = Documents(write_files(project, {"a.md": "dog"}), embedder=Embedder())
    documents.embedder.down = True
    with pytest.raises(SaiError, match=r"embedding.*connection refused"):
        await passages_for(documents, "dog", 5000, discard)
    documents.embedder.down = False
    assert await cited(documents, "puppy") == ["a.md, line 1"]


async def test_cancelled_indexing_leaves_nothing_half_done(project):
    documents = Documents(write_pdf(project / "a.pdf", "one", "two"))

    async def cancel(event):
        task.cancel()

    task = asyncio.create_task(documents.refresh(cancel))
    await asyncio.wait([task])
    assert task.cancelled() and not documents.status().indexed
    assert await cited(documents, "two") == ["a.pdf, page 2"]


async def test_several_agents_index_at_once(project):
    write_files(project, {f"{n}.md": f"word{n}" for n in range(10)})
    assert await asyncio.gather(*(cited(Documents(project), "word7") for _ in range(4))) == [["7.md, line 1"]] * 4


async def test_passages_fit_the_room_or_fail(project):
    documents = Documents(write_files(project, {f"{n}.md": "fruit " * 50 for n in range(5)}))
    text = await passages_for(documents, "fruit", 1000, discard)
    assert len(text) <= 1000 and text.count("]\nfruit") == 2
    with pytest.raises(SaiError, match="no room"):
        await passages_for(documents, "fruit", 300, discard)


async def test_a_question_without_matches_gets_the_beginnings_and_says_so(project):
    text = await passages_for(Documents(write_files(project, {"a.md": "fruit"})), "summarise", 1000, discard)
    assert text.startswith("No passage") and "[a.md, line 1]\nfruit" in text
