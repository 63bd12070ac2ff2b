"""Small PDF files."""

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

PICTURE = b"BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI"


def write_pdf(path, *pages, password=None):
    """Each page is a line of text, or a content stream as bytes, such as PICTURE."""
    writer = PdfWriter()
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for content in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
        stream = StreamObject()
        stream.set_data(content if isinstance(content, bytes) else f"BT /F 9 Tf 9 700 Td ({content}) Tj ET".encode())
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(path)
    return path


def _dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})
