"""The Jinja templates with which a rule rewords a message.

Jinja's sandbox keeps a template from Python's internals, but not from running for ever or filling memory. So only
a part of the language is let in: no assignment, macro or include, and no loop but one over the labels or annotations.
Each expression then runs a bounded number of times, and filters and methods pay from a budget before they run.

Jinja is slow to import, so this module is imported only by a config that has a template.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from protocols.text import clip

MAX_LENGTH = 2000
MAX_OUTPUT = 4096
"""Also the most that a template sees of any one value."""
_MAX_NODES = 300
_MAX_ENTRIES = 80
_BUDGET = 1_000_000

_MAPPINGS = ("labels", "annotations")
_VARIABLES = (*_MAPPINGS, "source", "host", "title", "text")
_FILTERS = (
    *("capitalize", "default", "first", "float", "int", "join", "last", "length", "lower", "replace", "round"),
    *("title", "trim", "truncate", "upper"),
)
_METHODS = ("endswith", "get", "lower", "replace", "split", "startswith", "strip", "upper")
_ALLOWED = (
    *(nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.Name, nodes.Const, nodes.List, nodes.Tuple),
    *(nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Filter, nodes.Test, nodes.Call, nodes.Keyword, nodes.CondExpr),
    *(nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Concat),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.Neg),
)


class _Missing(jinja2.Undefined):
    """It can be tested and given a default, but printing it fails: "Disk full on" is worse than the sender's words."""

    __slots__ = ()
    __str__ = jinja2.Undefined._fail_with_undefined_error


class _Entries(dict[str, str]):
    def __repr__(self) -> str:
        raise TypeError("name one label, or loop over them")


def _pay(context: Context, value: object, *arguments: object) -> None:
    """The product bounds the longest result, that of `replace` or `join`."""
    size, *sizes = (1 if isinstance(each, _Missing | _Entries) else len(str(each)) for each in (value, *arguments))
    budget = context["_budget"]
    budget[0] -= (1 + size) * (1 + sum(sizes))
    if budget[0] < 0:
        raise OverflowError("the template does too much work")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset("*")

    def __init__(self) -> None:
        super().__init__(undefined=_Missing, optimized=False)
        self._plain = jinja2.Environment()
        # Jinja's own can be made to compute a power of ten of any size.
        self._plain.filters["round"] = lambda value, precision=0: round(float(value), precision)
        self.filters = {name: self._metered(name) for name in _FILTERS}
        self.tests = {name: self.tests[name] for name in ("defined", "undefined")}
        self.globals = {}

    def _metered(self, name: str) -> Callable[..., Any]:
        @jinja2.pass_context
        def run(context: Context, value: object, *arguments: object, **keywords: object) -> Any:
            _pay(context, value, *arguments, *keywords.values())
            return self._plain.call_filter(name, value, arguments, keywords)

        return run

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, _Entries) and attribute in obj:
            return obj[attribute]
        of_loop = isinstance(obj, LoopContext) and attribute in ("first", "last", "index")
        if of_loop or (isinstance(obj, str | _Entries) and attribute in (*_METHODS, "items")):
            return super().getattr(obj, attribute)
        return self.undefined(name=attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return obj[argument]
        except LookupError, TypeError:
            return self.undefined(name=str(argument))

    def call(self, context: Context, method: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _pay(context, method.__self__, *arguments)
        return method(*arguments)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> float:
        """Only numbers multiply: `"x" * 999999999` would fill memory."""
        return float(left) * float(right)


_SANDBOX = _Sandbox()
_LOOPS = [_SANDBOX.parse("{{ " + name + ".items() }}").find(nodes.Call) for name in _MAPPINGS]


@lru_cache(maxsize=4096)
def compile_template(text: str) -> jinja2.Template:
    """Raises ValueError, which says on which line the mistake is."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the template is over the limit of {MAX_LENGTH:,} characters")
    try:
        tree = _SANDBOX.parse(text)
        if sum(1 for _ in tree.find_all(nodes.Node)) > _MAX_NODES:
            raise ValueError(f"the template is over the limit of {_MAX_NODES} terms")
        for node in tree.body:
            _check(node, _VARIABLES)
        return _SANDBOX.from_string(tree)
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
    except RecursionError, SyntaxError:
        raise ValueError("the template is nested too deeply") from None


def _check(node: nodes.Node, variables: tuple[str, ...]) -> None:
    complaint, children = None, list(node.iter_child_nodes())
    match node:
        case nodes.For():
            names = [each.name for each in (node.target, *node.target.find_all(nodes.Name)) if type(each) is nodes.Name]
            if node.iter not in _LOOPS or node.recursive or "loop" in variables:
                complaint = "a loop goes over `labels.items()` or `annotations.items()`, and holds no other loop"
            variables = (*variables, "loop", *names)
            children = [child for child in children if child is not node.iter]
        case nodes.Name(name=name) if name not in variables or name.startswith("_"):
            complaint = f"`{name}` is unknown; write labels.{name}, or one of {', '.join(_VARIABLES)}"
        case nodes.Filter(name=name) if name not in _FILTERS:
            complaint = f"`{name}` is not among the filters, which are {', '.join(_FILTERS)}"
        case nodes.Test(name=name) if name not in _SANDBOX.tests:
            complaint = "the only tests are `defined` and `undefined`"
        case nodes.Call(node=called) if not (isinstance(called, nodes.Getattr) and called.attr in _METHODS):
            complaint = f"only these methods can be called: {', '.join(_METHODS)}"
        case nodes.Call(kwargs=[_, *_]):
            complaint = "a method's arguments take no names"
        case _ if not isinstance(node, _ALLOWED):
            complaint = f"`{type(node).__name__.lower()}` is not allowed; a template has only expressions, if and for"
    if complaint:
        raise jinja2.TemplateSyntaxError(complaint, node.lineno)
    for child in children:
        _check(child, variables)


def render(template: str, labels: Mapping[str, str], annotations: Mapping[str, str], **words: str | None) -> str:
    """Raises ValueError if the template fails or says nothing."""
    variables: dict[str, object] = {name: clip(value, MAX_OUTPUT) for name, value in words.items() if value}
    for name, entries in zip(_MAPPINGS, (labels, annotations), strict=True):
        kept = islice(entries.items(), _MAX_ENTRIES)
        variables[name] = _Entries({key[:MAX_OUTPUT]: clip(value, MAX_OUTPUT) for key, value in kept})
    output = ""
    try:
        for piece in compile_template(template).generate(variables, _budget=[_BUDGET]):
            if len(output := output + piece) > MAX_OUTPUT:
                break
    except Exception as error:  # An expression can raise nearly anything.
        raise ValueError(clip(str(error), 200)) from None
    if not output.strip():
        raise ValueError("it is empty")
    return clip(output, MAX_OUTPUT).strip()
