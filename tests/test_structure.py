import ast
import collections

from tests.processes import ROOT


def test_no_two_classes_share_a_name():
    files = [*(ROOT / "cmcore").rglob("*.py"), *(ROOT / "backends").rglob("*.py")]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    names = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names["Holder"] == 1
    assert [name for name, uses in names.items() if uses > 1] == []
