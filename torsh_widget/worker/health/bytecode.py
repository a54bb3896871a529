"""A function's instructions, read alike on every version of Python."""

import dis
from types import CodeType


def instructions(code: CodeType) -> list[tuple[dis.Instruction, int | None]]:
    """Each with its line."""
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    return [(one, lines.get(one.offset)) for one in dis.get_instructions(code)]
