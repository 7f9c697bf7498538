"""The shape of the code."""

import ast
import graphlib

from helpers import ROOT

# A module may import from its own package and from the layers below its own.
LAYERS = [
    "main evaluate sweep report tabular",
    "cli analysis sweeping rooms",
    "run",
    "resolve",
    "build",
    "step policy cadence conflicts",
    "config",
    "agent replay envs",
    "user_code settings",
    "flagfiles parsers",
    "structs errors console",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): ast.parse(file.read_text(encoding="utf-8"))
    for file in (ROOT / "dqn_jax").rglob("[!_]*.py")
}


def imports(node):
    """Of this package's modules, at any depth of nesting, except those for type checking alone."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    if isinstance(node, ast.ImportFrom):
        return MODULES.keys() & {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    if isinstance(node, ast.Import):
        return MODULES.keys() & {alias.name for alias in node.names}
    return set().union(*map(imports, ast.iter_child_nodes(node)))


def test_imports_go_one_way():
    graph = {name: imports(tree) for name, tree in MODULES.items()}
    assert "dqn_jax.step" in graph["dqn_jax.build"]
    edges = {(name.split(".")[1], other.split(".")[1]) for name, others in graph.items() for other in others}
    assert not {(user, used) for user, used in edges if user != used and DEPTH[user] >= DEPTH[used]}
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle within a package


def test_the_step_knows_no_variant():
    assert not [node for node in ast.walk(MODULES["dqn_jax.step"]) if isinstance(node, ast.If | ast.IfExp | ast.Match)]
