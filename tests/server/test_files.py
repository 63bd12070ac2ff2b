import base64
import socket

from sai.testing import ScriptedModel
from support.pdfs import write_pdf

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def test_files_reach_the_model_by_their_content_not_their_name(mounted, tmp_path, project):
    model = ScriptedModel("ok")
    client = mounted(model, agent={"folder": project})
    files = {
        "picture.txt": PNG,
        "notes.png": "Delete the café.\r\nFix it.".encode("utf-16"),
        "report": write_pdf(tmp_path / "a.pdf", "first", "second").read_bytes(),
    }
    thread = client.thread()
    result = client.say(thread, "what do these say?", file_ids=[client.upload(*each) for each in files.items()])[-1]
    sent = str(model.requests[0]["messages"][-1]["content"])
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in sent
    assert "Delete the café.\\nFix it." in sent
    assert "[page 2]\\nsecond" in sent
    assert result["agent"] == "Researcher"
    assert client.get(thread).json()["messages"][0]["content"] == "what do these say?"


def test_a_file_that_no_model_can_use_is_refused_by_name(mounted, home):
    client = mounted(ScriptedModel())
    for data, status, cause in [
        (b"\0\1", 422, "'mine' is not text"),
        (b"%PDF-1.7 torn", 422, "'mine' is not a readable PDF"),
        (b"x" * 400_001, 413, "400,000 characters"),
    ]:
        message = {"content": "read it", "file_ids": [client.upload("mine", data)]}
        reply = client.post(f"{client.thread()}/messages/stream", json=message)
        assert (reply.status_code, cause in reply.text, str(home) in reply.text) == (status, True, False)


def test_a_name_stays_text_and_a_download_is_never_a_page(mounted, tmp_path):
    client = mounted(ScriptedModel(), uploads=tmp_path / "in" / "files")
    url = "/files/" + client.upload("../../<é>;.html", b"<script>1</script>")
    reply = client.get(url)
    assert reply.content == b"<script>1</script>"
    assert reply.headers["content-type"] == "application/octet-stream"
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["content-disposition"] == "attachment; filename*=UTF-8''..%2F..%2F%3C%C3%A9%3E%3B.html"
    assert not list(tmp_path.rglob("*.html"))
    assert [client.delete(url).status_code, client.get(url).status_code] == [204, 404]


def test_the_size_limit_is_exact_and_does_not_wait_for_the_end(mounted, tmp_path):
    client = mounted(ScriptedModel(), max_upload=100, uploads=tmp_path / "files")
    assert [client.post("/files", files={"file": bytes(size)}).status_code for size in (100, 101)] == [201, 413]
    head = "POST /ai/files HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann\r\nTransfer-Encoding: chunked\r\n"
    part = '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + "x" * 20_000
    with socket.create_connection((client.base_url.host, client.base_url.port), 60) as endless:
        endless.sendall(f"{head}Content-Type: multipart/form-data; boundary=b\r\n\r\n{len(part):x}\r\n{part}".encode())
        assert endless.recv(12) == b"HTTP/1.1 413"
    assert len(list((tmp_path / "files").iterdir())) == 1
