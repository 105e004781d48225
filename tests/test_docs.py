import functools
import inspect
import re
from pathlib import Path

import pytest

import jaxagg

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        p
        for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        if "```python" in p.read_text("utf-8")
    ],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S):
        exec(block, namespace)
    assert namespace["jaxagg"] is jaxagg


def test_the_table_of_the_papers_names_real_functions_and_tests():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    rows = re.findall(r"^\|.*", (ROOT / "docs/papers.md").read_text("utf-8"), re.M)
    for name in re.findall(r"`(.*?)`", "".join(rows)):
        if name.startswith("test_"):
            assert f"def {name}(" in tests
        else:
            assert callable(functools.reduce(getattr, name.split("."), jaxagg))


def test_every_export_is_documented():
    exports = [getattr(jaxagg, name) for name in (*jaxagg.__all__, "plot")]
    inner = [getattr(x, name) for x in exports if inspect.ismodule(x) for name in x.__all__]
    assert [x for x in exports + inner if not x.__doc__] == []
