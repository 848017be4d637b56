"""What can be told about an expression from its syntax tree, without running it."""

import ast
from collections.abc import Callable, Iterator

from assuremodels.data.syntax import parse_expression
from assuremodels.errors import FormulaError

NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_PARTS = (ast.Attribute, ast.Subscript, ast.Call)
_TESTS = {"isna", "isnan", "isnull", "notna", "notnull", "isfinite"}
_FILLS = {"fillna", "nan_to_num", "combine_first", "ffill", "bfill", "interpolate"}
_OTHER_ROWS = {"shift", "transform", "cumcount", "ngroup"}  # need no value in the row itself


def callee(node: ast.AST) -> str | None:
    """The name in `name(...)`."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def column_name(node: ast.AST) -> str | None:
    """The name in `name` or `Q("name")`."""
    if isinstance(node, ast.Call) and callee(node) == "Q":
        if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
            raise FormulaError('Q() takes a column\'s name in quotes, as in Q("std err").')
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


def free_names(tree: ast.AST) -> Iterator[tuple[ast.AST, str, bool]]:
    """Each free name's node, the name, and whether it is called."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    bound = {"Q"} if any(callee(node) == "Q" for node in nodes) else set()
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        name = column_name(node)
        if name is not None and name not in local and not (name in bound and node in called):
            yield node, name, node in called


def part_of(text: str, node: ast.expr) -> str:
    """The text of one node. Saved values are found by it."""
    return text.strip().encode()[node.col_offset : node.end_col_offset].decode(errors="replace")


def collapse(text: str, tree: ast.expr, settled: Callable[[str, ast.expr], bool]) -> ast.expr:
    """Make each outermost attribute, item or call that is `settled` a name, spelt as its text."""
    nodes: list[ast.AST] = [root := ast.Expression(tree)]

    def visit(child: object) -> object:
        if isinstance(child, _PARTS) and settled(part := part_of(text, child), child):
            return ast.Name(part, ast.Load())
        if isinstance(child, ast.AST) and not isinstance(child, ast.JoinedStr | ast.Name):
            nodes.append(child)
        return child

    for node in nodes:
        for field, value in ast.iter_fields(node):
            setattr(node, field, [*map(visit, value)] if isinstance(value, list) else visit(value))
    return root.body


def optional_names(text: str) -> set[str]:
    """The names that may be missing in a row: those filled, tested, or read on other rows."""
    if not any(word in text for word in _TESTS | _FILLS | _OTHER_ROWS):
        return set()
    tree, handled, elsewhere = parse_expression(text), set[ast.AST](), set[ast.AST]()
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        function = getattr(node.func, "attr", callee(node))
        if function in _TESTS | _FILLS:
            handled.update(ast.walk(node))
        elif function in _OTHER_ROWS:
            while isinstance(node, ast.Call | ast.Attribute) and column_name(node) is None:
                node = node.func if isinstance(node, ast.Call) else node.value
            elsewhere.add(node)
    uses = [(node, name) for node, name, _ in free_names(tree)]
    own_row = {name for node, name in uses if node not in elsewhere}
    return {name for node, name in uses if node in handled or name not in own_row}
