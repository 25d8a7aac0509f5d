"""Imports point one way: from the command line down to the arithmetic, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "edmstream"
LAYERS = [
    "arguments jit lanes state times",
    "cadence clock events flatline hold patches signals step timeline",
    "space",
    "forecast",
    "regime",
    "frames monitor detector",
    "analysis io",
    "service report",
    "spark cli",
    "__main__",
]
HEIGHTS = {part: height for height, parts in enumerate(LAYERS) for part in parts.split()}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imported(node):
    """Our modules that `node` imports, also within functions, but not for type checking alone."""
    if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "edmstream":
        for name in node.names:
            whole = f"{node.module}.{name.name}".removeprefix("edmstream.")
            yield whole if whole in MODULES else whole.rpartition(".")[0]
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_imports_point_one_way():
    graph = {name: set(imported(ast.parse(path.read_text("utf-8")))) for name, path in MODULES.items()}
    assert "clock" in graph["monitor"]
    upward = [
        (name, other)
        for name, others in graph.items()
        for other in others
        if HEIGHTS[other.split(".")[0]] > HEIGHTS[name.split(".")[0]]
    ]
    assert upward == []
    TopologicalSorter(graph).prepare()  # raises on a circle
