"""Split the text of a formula into its parts, and bound its size. No code of the user's is run."""

import ast
import keyword
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from patsy import PatsyError
from patsy.desc import Evaluator
from patsy.parse_formula import parse_formula

from assuremodels.errors import DataError, FormulaError

# Sizes beyond which a model is refused, before anything large is built.
_MAX_CHARACTERS = 30_000  # 500 terms of 60 characters
_MAX_COEFFICIENTS = 1_000  # twice the largest models in real use
_MAX_CELLS = 1_000_000_000  # rows times coefficients: a matrix of 8 GB
# What an option holds: a number for each row, a group's label for each row, or one number in all,
# which is an extra column if it differs by row.
NUMBERS, LABELS, SETTING = "numbers", "labels", "setting"
IN_TOTAL = " in total"  # ends the name of a limit that was wrapped in total()
COMMON_OPTIONS = {"cost": NUMBERS, "weights": NUMBERS, "cluster": LABELS}
_EXAMPLE = "y ~ shrink(se) + x | cost=K, weights=w"
# A quoted string, and then every character that nests or separates the parts of a formula.
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_MARKS = re.compile(_STRING + r"""|[][(){}|~,+#'"]""")
_KEYWORD = re.compile(r"(\w+)\s*=(?!=)\s*(.*)", re.DOTALL)
_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.DOTALL)


@dataclass(frozen=True)
class Parsed:
    """A formula's parts, as text. Each covariate is its factors; the intercept has none."""

    estimate: str
    rule_term: str
    scale: str | None
    candidates: tuple[str, ...]
    convex: bool
    covariates: tuple[tuple[str, ...], ...]
    evidence: dict[str, str]  # the source's name for each term of other evidence, by its text
    options: dict[str, str]


def parse(
    formula: str, rule_terms: Sequence[str], known: Mapping[str, str], sources: Collection[str] = ()
) -> Parsed:
    """Split ``estimate ~ rule term + covariates | options`` into the texts of its parts.

    `rule_terms` and `sources` are the names that a rule term and a term of other evidence may have.
    `known` says what each allowed option holds.
    """
    if not isinstance(formula, str):
        raise FormulaError(f'The formula must be text, such as "{_EXAMPLE}".')
    if len(formula) > _MAX_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(formula):,} characters, and the limit is {_MAX_CHARACTERS:,}."
        )
    model, *options = _split(re.sub(r"\\?[\r\n]", " ", formula), "|")
    if len(options) > 1:
        raise FormulaError(f"A formula has one bar, and commas between options: {_EXAMPLE}")
    sides = _split(model, "~")
    if len(sides) != 2 or not all(sides):
        raise FormulaError(f"A formula has one ~, with the estimate on its left: {_EXAMPLE}")
    rule, covariates, evidence = _right_side(sides[1], rule_terms, sources)
    given = _options(options[0], known) if options else {}
    return Parsed(sides[0], *_rule_term(*rule), covariates, evidence, given)


def parse_expression(text: str) -> ast.expr:
    """The syntax tree of the Python expression `text`, or a `FormulaError` if it is not one."""
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is too deeply nested or holds odd characters")
        raise FormulaError(f"Cannot read '{text[:200]}': {reason}.") from None


def check_size(columns: int, what: str, rows: int = 0) -> None:
    """Refuse a design with too many `columns`, or with too many cells for its `rows`.

    `what` names the term or the model that needs these columns, as the subject of the message.
    """
    if columns > _MAX_COEFFICIENTS:
        raise FormulaError(
            f"{what} needs about {columns:,} coefficients or more, and the limit is "
            f"{_MAX_COEFFICIENTS:,}. Use fewer terms or coarser categories."
        )
    if rows * columns > _MAX_CELLS:
        raise DataError(
            f"{rows:,} rows by {columns:,} coefficients is above the limit of {_MAX_CELLS:,} "
            "cells. Use fewer covariates or coarser categories."
        )


def suggestion(name: str, known: Iterable[str]) -> str:
    """The text " Did you mean ...?" if `name` looks like a slip for one of `known`, or else ""."""
    folded = {other.casefold().strip(): other for other in known}
    close = get_close_matches(name.casefold().strip(), folded, n=1)
    return f" Did you mean {quoted(folded[close[0]])}?" if close else ""


def operand(text: str) -> str:
    """An expression's text, bracketed if need be, so that a printed rule can multiply it.

    "a + b" becomes "(a + b)", and "log(a + b)" is left as it is.
    """
    outside = re.sub(r"(?<=\w)\([^()]*\)|^\([^()]*\)$", "", text)
    return f"({text})" if re.search(r"[-+*/%]", outside) else text


def term_of(column: str) -> str:
    """The formula term that a design column came from: C(zone) for C(zone)[T.b]."""
    return re.sub(r"\[.*?\](?=:|$)", "", column)


def quoted(name: str) -> str:
    """A column's `name` as a formula must spell it: bare if Python allows, or else inside Q()."""
    if (
        name.isidentifier()
        and unicodedata.is_normalized("NFKC", name)
        and not keyword.iskeyword(name)
    ):
        return name
    return f"Q({name!r})" if set(name) & set('"\\') or not name.isprintable() else f'Q("{name}")'


def quoting_hint(text: str, columns: Iterable[str]) -> str:
    """Advice to use Q() if the formula `text` has a bare column name that needs it, or ""."""
    bare = re.sub(_STRING, "", text[:_MAX_CHARACTERS])
    for name in sorted(columns, key=len, reverse=True):
        awkward = name.strip() and name in bare and quoted(name) != name
        if awkward and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare):
            return f" Write the column '{name}' as {quoted(name)}."
    return ""


def _split(text: str, separator: str) -> list[str]:
    """Split `text` wherever `separator` stands outside all brackets and quotes.

    It raises for an unmatched bracket or quote, and for a #, which would start a comment.
    """
    parts, start, depth = [], 0, 0
    for match in _MARKS.finditer(text):
        mark = match.group()
        depth += (mark in ("(", "[", "{")) - (mark in (")", "]", "}"))
        if depth < 0 or mark in ("#", "'", '"'):
            before = text[max(0, match.start() - 30) : match.end()]
            raise FormulaError(f"The formula has a stray {mark} at the end of: {before}")
        if mark == separator and depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    if depth:
        raise FormulaError("The formula has a bracket that is never closed.")
    return [*parts, text[start:].strip()]


def _options(text: str, names: Mapping[str, str]) -> dict[str, str]:
    """The text of each option after a formula's bar, such as ``cost=K``, by its name.

    `names` says what each allowed option holds. `IN_TOTAL` is added to the name if the value was
    wrapped in total(), which marks a limit on all groups together. Common slips get messages of
    their own.
    """
    options: dict[str, str] = {}
    known = f"The options are {', '.join(name + '=' for name in names)}."
    for part in _split(text.removesuffix(","), ","):
        if options and part.isdigit():
            raise FormulaError(
                f"A comma ends an option, so ',{part}' cannot be read. Write 1000 or 0.2."
            )
        if not (match := _KEYWORD.fullmatch(part)) or not match[2]:
            value = part if part and "=" not in part else "K"
            raise FormulaError(
                f"Each option after the bar is name=value, as in | cost={value}. {known}"
            )
        name, value = match.groups()
        if name not in names:
            close = get_close_matches(name.lower(), names, n=1)
            hint = f" Did you mean {close[0]}={value}?" if close else ""
            raise FormulaError(f"{name}= is not an option.{hint} {known}")
        role, value = _unwrapped(name, value, names[name])
        if role in options:
            raise FormulaError(f"{name}= is given twice. Give it once: | {part}")
        if re.search(rf"\s({'|'.join(names)})\s*=(?!=)", re.sub(r"\(.*\)|" + _STRING, "", value)):
            raise FormulaError(f"Separate the options in '{part}' with commas: {_EXAMPLE}")
        if name == "cluster" and len(_split(value, "+")) > 1:
            raise FormulaError(
                "Clustering in two ways is not supported. Give cluster= one column of labels."
            )
        if names[name] == LABELS and len(_split(value, "+")) > 1:
            raise FormulaError(
                f"{name}= takes one column of labels. For groups by several, make one, as with "
                "data.groupby([...]).ngroup()."
            )
        options[role] = value
    return options


def _unwrapped(name: str, value: str, holds: str) -> tuple[str, str]:
    """The key and the value of the option ``name=value``, without any total() around the value.

    total() marks a limit, such as top=, as being on all groups together. Only limits, whose `holds`
    is `SETTING`, can be wrapped. The key is then the name with `IN_TOTAL` added, so that it may
    stand beside the same limit on each group.
    """
    call = _CALL.fullmatch(value)
    if holds != SETTING or not call or call[1] != "total":
        return name, value
    tree = parse_expression(value)
    if not isinstance(tree, ast.Call) or len(tree.args) != 1 or tree.keywords:
        raise FormulaError(
            f"Cannot read {name}={value}. total() wraps one number, with any arithmetic inside it, "
            "as in top=total(300) or budget=total(2e6)."
        )
    return name + IN_TOTAL, call[2].strip().removesuffix(",")


def _rule_term(name: str, inside: str) -> tuple[str, str | None, tuple[str, ...], bool]:
    """Split a formula's rule term, `name(inside)`, such as ``shrink(se)``, into its parts.

    They are its name; the text of the standard error or exposure, None if it was left out; the
    candidate thresholds; and ``convex=``. Only among() may have the last two.
    """
    arguments = _split(inside.strip().removesuffix(","), ",") if inside.strip() else []
    convex = False
    if (
        name == "among"
        and arguments
        and (flag := re.fullmatch(r"convex\s*=\s*(True|False)", arguments[-1]))
    ):
        convex, arguments = flag[1] == "True", arguments[:-1]
    if any(map(_KEYWORD.fullmatch, arguments)) or (name != "among" and len(arguments) > 1):
        usage = "among(se, d1, d2, convex=True)" if name == "among" else f"{name}(se) + x"
        raise FormulaError(
            f"Cannot read {name}({inside}). Write it as in y ~ {usage} | cost=K, with options "
            "after the bar."
        )
    return name, arguments[0] if arguments else None, tuple(arguments[1:]), convex


def _right_side(
    text: str, rule_terms: Sequence[str], sources: Collection[str]
) -> tuple[tuple[str, str], tuple[tuple[str, ...], ...], dict[str, str]]:
    """Split a formula's right side into its rule term, its covariates and its terms of evidence.

    The *rule term*, such as ``shrink(se)``, names the class of rule. A *term of evidence* calls one
    of `sources`, which forecast the units' means from other data. The rule term is its name and the
    text inside its brackets. Each covariate is a tuple of factors, with * and the like expanded by
    patsy, and the intercept is the empty tuple.
    """
    try:
        algebra = _Algebra()
        side = algebra.expand(parse_formula("~ 1 + " + text).args[-1])
    except FormulaError:
        raise
    except Exception as error:  # patsy's tokenizer fails in many ways
        reason = error.message if isinstance(error, PatsyError) else "invalid syntax"
        raise FormulaError(f"Cannot read '{text[:200]}': {reason}.") from None
    covariates = [tuple(factor.code for factor in term.factors) for term in side.terms]
    calls = [(code, call) for code, text in algebra.factors if (call := _CALL.fullmatch(text))]
    rules = [(code, (call[1], call[2])) for code, call in calls if call[1] in rule_terms]
    usage = f"The rule terms are {', '.join(f'{name}()' for name in rule_terms)}, as in {_EXAMPLE}"
    if len(rules) != 1:
        raise FormulaError(f"A formula needs exactly one rule term, not {len(rules)}. {usage}")
    evidence = {code: call[1] for code, call in calls if call[1] in sources}
    for code in (rules[0][0], *evidence):
        if [term for term in covariates if code in term] != [(code,)]:
            raise FormulaError(f"{code} must stand alone, joined to covariates by +. {usage}")
        covariates.remove((code,))
    return rules[0][1], tuple([()] * side.intercept + covariates), evidence


class _Algebra(Evaluator):
    """patsy's expansion of +, *, : and ** into terms, made safe for very long formulas.

    It does not recurse, and it refuses a product before building too many terms.
    """

    def __init__(self) -> None:
        """Start expanding a formula into terms, with no factor seen and no operand expanded."""
        super().__init__()
        self.factors: list[tuple[str, str]] = []  # as patsy spells each, and as it was written
        self._done: dict[int, Any] = {}

    def eval(self, tree: Any, require_evalexpr: bool = True) -> Any:
        """The expansion of `tree`, which patsy asks for each operand, as `expand` stored it."""
        return self._done[id(tree)]

    def expand(self, tree: Any) -> Any:
        """Expand patsy's parse `tree` into terms, as a*b into a + b + a:b.

        It works from the leaves up, so that a long formula cannot exhaust Python's recursion. Each
        factor's text is recorded in `factors`.
        """
        nodes = [tree]
        for node in nodes:
            nodes.extend(node.args)
        check_size(sum(node.type == "+" for node in nodes) - 1, "The formula")
        for node in reversed(nodes):
            if node.type == "NUMBER":
                continue  # patsy reads exponents from the tree, and other numbers are errors
            self._check(node)
            self._done[id(node)] = result = super().eval(node)
            check_size(len(result.terms) - 1, "The formula")
            if node.type == "PYTHON_EXPR":
                self.factors.append((result.terms[0].factors[0].code, node.origin.relevant_code()))
        return self.eval(tree)

    def _check(self, node: Any) -> None:
        """Refuse an operator `node` that has a number as a term, or would give too many terms."""
        operands = node.args[:1] if node.type == "**" else node.args
        if any(arg.type == "NUMBER" for arg in operands):
            raise FormulaError(
                "A number other than 0 or 1 cannot be a term. Put arithmetic inside I(), and "
                f"options after a bar: {_EXAMPLE}"
            )
        sizes = [len(self.eval(arg).terms) for arg in operands]
        if node.type in ("*", ":"):
            check_size(math.prod(sizes), "The formula")
        elif node.type == "**" and node.args[1].type == "NUMBER":
            power = int(min(float(node.args[1].token.extra), sizes[0], 10))
            check_size(sum(math.comb(sizes[0], k + 1) for k in range(power)), "The formula")
