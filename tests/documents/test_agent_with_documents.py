from sai import Agent
from sai.testing import ScriptedModel, call
from support.pdfs import PICTURE, write_pdf


def test_the_model_gets_labelled_passages_and_can_search_for_more(project):
    model = ScriptedModel(call("search_documents", query="shipping"), "Thirty days.")
    manual = write_pdf(project / "manual.pdf", "Shipping is free", "Refunds take thirty days")
    assert Agent(model, documents=[manual]).ask("How long do refunds take?").stop_reason == "done"
    first, second = (request["messages"][-1]["content"] for request in model.requests)
    assert "[manual.pdf, page 2]\nRefunds take thirty days" in first
    assert second == "[manual.pdf, page 1]\nShipping is free"


def test_a_scanned_pdf_stops_the_request_before_the_model_and_the_history(project):
    model = ScriptedModel("Hello.")
    agent = Agent(model)
    agent.documents.add(write_pdf(project / "scan.pdf", PICTURE))
    result = agent.ask("What does it say?")
    assert result.stop_reason == "error" and "OCR" in result.error
    assert not model.requests and not agent.history
    agent.documents.remove(project / "scan.pdf")
    assert agent.ask("Hi").answer == "Hello."
