"""Where in the script's source each of its calls under way stands."""

import ast
import linecache
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from types import CodeType, FrameType

from ..frames import Lines, is_plumbing, module_of, stack

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.While)

_JUMPS = (ast.Break, ast.Continue, ast.Return)
_OWN_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
_STARTERS = ("multiprocessing.process", "threading")  # what lies beyond is not around the training


class Doubt(Exception):
    """Why the training's length is unknown, as a clause."""


class Place:
    """A line of a file, with the statements that hold it."""

    def __init__(self, code: CodeType, line: int, column: int | None = None) -> None:
        self.code, self.line, self._column = code, line, column
        if not (text := "".join(linecache.getlines(code.co_filename))):
            raise Doubt(f"the source of {os.path.basename(code.co_filename)} could not be read")
        self.tree = _parsed(text)
        self.scope: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef = self.tree
        self.path: list[ast.stmt] = []  # within the scope, the outermost first
        self.blocks: list[list[ast.stmt]] = []  # in which each of those stands
        node: ast.AST = self.tree
        while found := next(((b, one) for b in _blocks(node) for one in b if self.is_in(one)), None):
            block, node = found
            self.path, self.blocks = [*self.path, node], [*self.blocks, block]
            if isinstance(node, FUNCTIONS):
                self.scope, self.path, self.blocks = node, [], []

    def is_in(self, node: ast.stmt | ast.expr) -> bool:
        if self._column is None:
            return holds(node, self.line)
        end = node.end_lineno or 0, node.end_col_offset or 0
        return (node.lineno, node.col_offset) <= (self.line, self._column) < end

    def name(self, node: ast.stmt | ast.expr | None = None) -> str:
        return f"{os.path.basename(self.code.co_filename)}:{self.line if node is None else node.lineno}"


class Call(Place):
    """A frame of the script's. It must not be kept, as it holds the frame's variables."""

    def __init__(self, frame: FrameType) -> None:
        code = frame.f_code
        positions = code.co_positions() if hasattr(code, "co_positions") else ()  # from Python 3.11
        column = next(islice(positions, frame.f_lasti // 2, None), [None] * 4)[2]
        super().__init__(code, frame.f_lineno, column)
        self.frame = frame
        self.caller: Call | None = None
        self.loops: list[ast.For | ast.While] = []  # those of the training, the outermost first

    def line_in(self, lines: Lines) -> int:
        """Where this frame stood at that time, or 0."""
        return lines.get((id(self.frame), id(self.code)), 0)

    def loops_around(self) -> list[ast.For | ast.While]:
        """The innermost first."""
        pairs = zip(self.path, self.blocks[1:], strict=False)
        return [node for node, block in pairs if isinstance(node, LOOPS) and block is node.body][::-1]


def calls(made_at: Lines) -> list[Call]:
    """The innermost first. One with no source ends them, if it has stood still since `made_at`."""
    found: list[Call] = []
    for frame in takewhile(lambda one: module_of(one) not in _STARTERS, stack()):
        code = frame.f_code
        if is_plumbing(frame) or code.co_filename.startswith("<frozen") or code.co_name == "<lambda>":
            continue
        try:
            found.append(Call(frame))
        except Doubt:
            if found and made_at.get((id(frame), id(code))) == frame.f_lineno:
                break
            raise
    for call, caller in pairwise(found):
        call.caller = caller
    return found


def share_a_loop(earlier: Lines, later: Lines) -> bool:
    """Whether the innermost loop that is around `later`, and still under way, is also around `earlier`."""
    try:
        for call in calls(later):
            for loop in call.loops_around():
                if holds(loop, call.line_in(later)):
                    return holds(loop, call.line_in(earlier))
    except (Doubt, SyntaxError):
        return earlier == later
    return False


def holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def names_in(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def jumps(
    nodes: Iterable[ast.AST], is_dead: Callable[[ast.expr], bool] = lambda _: False
) -> Iterator[ast.stmt]:
    """Those that act on the loop around these nodes. From an inner loop's body only a `return` does."""
    for node in nodes:
        if isinstance(node, _JUMPS):
            yield node
        elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
            yield from (one for one in jumps(node.body, is_dead) if isinstance(one, ast.Return))
            yield from jumps(node.orelse, is_dead)
        elif isinstance(node, ast.If) and any(jumps(node.body)) and is_dead(node.test):
            yield from jumps(node.orelse, is_dead)
        elif not isinstance(node, _OWN_SCOPES):
            yield from jumps(ast.iter_child_nodes(node), is_dead)


@lru_cache(maxsize=8)
def functions_in(tree: ast.Module) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    return [one for one in _statements(tree) if isinstance(one, FUNCTIONS)]


@lru_cache(maxsize=8)
def shared_names(tree: ast.Module) -> set[str]:
    """Those that some function may assign from afar."""
    declarations = (one for one in _statements(tree) if isinstance(one, ast.Global | ast.Nonlocal))
    return {name for one in declarations for name in one.names}


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    for one in (one for block in _blocks(node) for one in block):
        yield one
        yield from _statements(one)


@lru_cache(maxsize=8)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field in ("body", "orelse", "finalbody"):
        yield getattr(node, field, [])
    for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield part.body
