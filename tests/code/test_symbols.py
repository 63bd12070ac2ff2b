import pytest

from sai.code.symbols import OUTLINE_LIMIT, find_symbol, outline
from sai.core.errors import ToolError
from sai.core.policy import Policy
from sai.workspace.workspace import Workspace
from support.projects import write_files

CART = "class Cart:\n    def total(self):\n        return 1\n"


@pytest.fixture
def workspace(project):
    files = {"cart.py": CART, "notes.txt": "total", "web/sum.js": "function total(xs) {}\ntotal([]);\n"}
    return Workspace(Policy(write_files(project, files)))


def test_outlines_of_a_file_and_a_folder(workspace):
    assert outline(workspace, "cart.py") == "1-3 class Cart\n  2-3 def total(self)"
    assert outline(workspace, ".") == "web/ (1 file)\ncart.py: Cart\nnotes.txt"
    with pytest.raises(ToolError, match="read it instead"):
        outline(workspace, "notes.txt")


def test_a_symbol_is_found_where_it_is_defined_not_where_it_is_used(workspace):
    method = "\n".join(["cart.py:2-3 (in Cart)", *CART.splitlines()[1:3]])
    function = "web/sum.js:1-1\nfunction total(xs) {}"
    assert set(find_symbol(workspace, "total", ".").split("\n\n")) == {method, function}
    assert find_symbol(workspace, "Cart.total", ".") == method
    assert find_symbol(workspace, "total", "web") == function
    assert "No definition" in find_symbol(workspace, "(tota", ".")


def test_a_long_definition_is_given_by_its_place_and_signature(workspace):
    write_files(workspace.root, {"long.py": "def long(x):\n" + "    x += 1\n" * 1000})
    assert find_symbol(workspace, "long") == "long.py:1-1001 def long(x)"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_is_parsed_afresh(workspace, codec):
    assert "cart.py:1-3" in find_symbol(workspace, "Cart", ".")
    (workspace.root / "cart.py").write_bytes(f"\n{CART}".replace("\n", "\r\n").encode(codec))
    assert "cart.py:2-4" in find_symbol(workspace, "Cart", ".")


def test_a_link_out_of_the_project_shows_nothing(workspace, tmp_path):
    (tmp_path / "decoy.py").write_text("def decoy(): pass\n")
    (workspace.root / "link.py").symlink_to(tmp_path / "decoy.py")
    assert "No definition" in find_symbol(workspace, "decoy", ".")
    assert "decoy" not in outline(workspace, ".")


def test_output_is_bounded_and_says_so(workspace):
    write_files(workspace.root, {"big.py": "".join(f"def function_{n}(): pass\n" for n in range(2000))})
    assert len(outline(workspace, "big.py")) < OUTLINE_LIMIT + 100
    assert "more; search" in outline(workspace, "big.py")
    assert len(outline(workspace, ".")) <= OUTLINE_LIMIT
