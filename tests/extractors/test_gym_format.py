import codecs
import dataclasses
import json
import math
import re

import pytest

from eqsat.cli import main
from eqsat.errors import ProgramError
from eqsat_extract.gym import export_graph, load_choices, read_graph
from eqsat_extract.ilp import Ilp
from eqsat_extract.validate import validate
from extraction_problems import fusable_chain, optimum, random_problem

NODES = {
    "x": {"op": "x", "eclass": "X"},
    "bonus": {"op": "bonus", "eclass": "B", "children": [], "cost": -3},
    "plain": {"op": "f", "eclass": "R", "children": ["x"], "cost": 1},
    "rich": {"op": "g", "eclass": "R", "children": ["x", "bonus"], "cost": 2.5},
    "loop": {"op": "h", "eclass": "R", "children": ["plain"], "cost": -9},
    "gone": {"op": "k", "eclass": "R", "cost": -20, "subsumed": True},
}
GRAPH = {"nodes": NODES, "root_eclasses": ["R"]}
BEST = {"X": "x", "B": "bonus", "R": "rich"}


def with_node(**fields):
    return {**GRAPH, "nodes": {**NODES, "x": {"eclass": "X", **fields}}}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(GRAPH, indent=1))
    return path


@pytest.mark.parametrize("name", ["search", "ilp"])
def test_the_command_prints_cost_and_choices(name, path, capsys):
    assert main(["extract", str(path), "--extractor", name, "--time-limit", "60", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["cost"], result["choices"]) == (0.5, BEST)
    if name == "ilp":
        assert (result["bound"], result["gap"]) == (0.5, 0)


def test_the_command_prices_given_choices(path, tmp_path, capsys):
    (choices := tmp_path / "choices.json").write_text(json.dumps({"choices": BEST | {"R": "plain"}}))
    assert main(["extract", str(path), "--choices", str(choices)]) == 0
    assert capsys.readouterr().out.split()[:4] == ["cost", "2", "classes", "2"]


def test_the_command_refuses_a_negative_time_limit(path, capsys):
    assert main(["extract", str(path), "--time-limit=-1"]) == 1
    assert "--time-limit" in capsys.readouterr().err


def test_a_byte_order_mark_and_crlf_change_nothing(path):
    clean = read_graph(path)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_graph(path) == clean


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{\n"nodes": {\n,}}', "line 3, column 1"),
        ('{"nodes": {"a": {}, "a": {}}}', "the key 'a' is repeated"),
        ([], "the graph must be a JSON object"),
        ({"nodes": NODES}, "lacks the key 'root_eclasses'"),
        ({**GRAPH, "nodes": []}, "'nodes' must be a JSON object"),
        ({**GRAPH, "nodes": {"x": {}}}, "nodes['x'] lacks the key 'eclass'"),
        ({**GRAPH, "root_eclasses": []}, "'root_eclasses' is empty"),
        ({**GRAPH, "root_eclasses": ["Q"]}, "'root_eclasses': the graph has no class 'Q'"),
        (with_node(eclass=None), "nodes['x']['eclass'] must be an id"),
        (with_node(children="x"), "nodes['x']['children'] must be a JSON array"),
        (with_node(children=["y"]), "nodes['x']['children']: the graph has no node 'y'"),
        (with_node(children=[[]]), "nodes['x']['children'] must be an id"),
        (with_node(children=["plain"]), "class R cannot be computed"),
        *[(with_node(cost=cost), "nodes['x']['cost']") for cost in ["1", None, True, math.nan, -math.inf, 10**400]],
    ],
)
def test_a_malformed_graph_names_the_key_or_line(document, message, path):
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    with pytest.raises(ProgramError, match=re.escape(message)):
        read_graph(path)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"R": "rich", "X": "x"}, "class B is needed"),
        ({"R": "loop"}, "cycle R -> R"),
        ({"R": "x"}, "class R chose a node of another class, X"),
        ({"R": "nope"}, "choices['R']: the graph has no node 'nope'"),
        ({"Q": "x"}, "no class 'Q'"),
    ],
)
def test_bad_choices_are_named_by_their_ids(choices, message):
    with pytest.raises(ProgramError, match=re.escape(message)):
        read_graph(GRAPH).selection(choices)


@pytest.mark.parametrize(
    "problem",
    [random_problem(seed, inlined=seed % 2 * 0.6) for seed in range(12)]
    + [dataclasses.replace(fusable_chain(3, op=10.0), roots=[4, 6])],
)
def test_an_optimum_of_the_exported_graph_loads_back_as_an_optimum(problem):
    document = json.loads(json.dumps(export_graph(problem, "op{}".format), allow_nan=False))
    assert all(node["cost"] == problem.nodes[int(node["op"][2:])].cost for node in document["nodes"].values())
    graph = read_graph(document)
    outside = Ilp().extract(graph.problem, 60.0).selection
    selection = load_choices(problem, graph.choices(outside))
    validate(problem, selection)
    assert problem.cost(selection) == graph.problem.cost(outside) == optimum(problem)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"node": {}}', "the graph lacks the key 'nodes', but has 'node'"),
        ('{"nodes": {"x": {"eclass": 0, "subsumed": "true"}}}', ".*'subsumed'. must be true or false"),
    ],
)
def test_an_error_in_a_file_names_the_file(text, message, tmp_path):
    (tmp_path / "graph.json").write_text(text)
    with pytest.raises(ProgramError, match=rf"graph\.json: {message}"):
        read_graph(tmp_path / "graph.json")
