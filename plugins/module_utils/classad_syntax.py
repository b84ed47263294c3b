"""Whether HTCondor can parse a ClassAd expression, and if not, why."""

from __future__ import annotations

import re
from collections.abc import Iterator

# Stands for a macro whose text is not known here. It may be a value, an operator, part of a word, or nothing.
UNKNOWN = "\x01"
# HTCondor's parser recurses three levels per bracket, and gives up at 500.
MAX_NESTING = 160

_TOKEN = re.compile(
    r"""(?P<blank>(?:\s|//[^\n]*|/\*.*?\*/)+)
    | (?P<macro>(?:\w[\w.]{0,200})?\x01[\w.\x01]*)
    | (?P<number>(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?(?:(?=is)|[\w.]*))
    | (?P<word>[a-z_]\w*)
    | (?P<string>"(?:[^"]|(?<=\\)"(?=[^\n]))*(?:(?<!\\)"|"(?![^\n])))
    | (?P<quoted>'(?:[^']|(?<=\\)'(?=[^\n]))*(?:(?<!\\)'|'(?![^\n])))
    | (?P<sign>=[?!]=|>>>|\?\s*:|[<>=!]=|<<|>>|&&|\|\||/(?!\*)|[-+*%~^&|<>!?:;,.=()\[\]{}])""",
    re.X | re.I | re.S | re.A,
)
_NUMBER = re.compile(r"0|[1-9]\d*|\d*\.\d+(?:e[+-]?\d+)?|\d+e[+-]?\d+", re.I)
_WORDS = {"is": "==", "isnt": "==", "true": "value", "false": "value", "undefined": "value", "error": "value"}
_UNARY = frozenset("-+!~")
_BINARY = frozenset([*"+-*/%^&|<>", "&&", "||", "<<", ">>", ">>>", "<=", ">=", "==", "!=", "=?=", "=!="])
_STARTS_VALUE = frozenset({"value", "number", "name", "macro", "(", "{", "!", "~"})
_HINTS = {
    "=": "compare with == or =?=",
    "and": "write &&",
    "or": "write ||",
    "#": "a comment must have a line of its own",
    '"': "the string is never closed",
    "'": "the quote is never closed",
    "$": "a macro is written $(NAME)",
}


class ExpressionError(ValueError):
    """An expression that HTCondor cannot parse."""


def parse(text: str) -> set[str]:
    """Check ``text``, and return the names of the functions that it calls."""
    parser = _Parser(text)
    parser.expression()
    parser.expect("end", "an operator")
    return parser.functions


def _tokens(text: str) -> Iterator[tuple[str, str, int]]:
    """(kind, text, position) for each token. An operator is its own kind."""
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            yield "stray", text[position], position
            return
        kind, word = str(match.lastgroup), match[0]
        if kind == "word":
            kind = _WORDS.get(word.lower(), "name")
        elif kind == "number" and not _NUMBER.fullmatch(word):
            kind = "bad number"
        elif kind == "sign":
            kind = "".join(word.split())
        if kind != "blank":
            yield {"string": "value", "quoted": "name"}.get(kind, kind), word, position
        position = match.end()
    yield "end", "", position


class _Parser:
    """Recursive descent. Precedence has no bearing on whether an expression parses, so all binary operators are one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.functions: set[str] = set()
        self.depth = 0
        self.tokens = _tokens(text)
        self.kind, self.word, self.position = next(self.tokens)

    def accept(self, *kinds: str) -> bool:
        if self.kind not in kinds:
            return False
        self.kind, self.word, self.position = next(self.tokens, ("end", "", len(self.text)))
        return True

    def expect(self, kind: str, wanted: str = "") -> None:
        if not self.accept(kind):
            raise self.error(wanted or repr(kind))

    def error(self, wanted: str) -> ExpressionError:
        before = " ".join(self.text[max(self.position - 40, 0) : self.position].split())
        place = f"after `{before}`" if before else "at the start"
        found = "the end" if self.kind == "end" else f"`{self.word[:40]}`"
        if self.kind == "bad number":
            message = f"{found} is not a number (it takes no unit, leading zero or final dot)"
        else:
            hint = _HINTS.get(self.word.lower())
            message = f"expected {wanted} {place}, found {found}" + (f" ({hint})" if hint else "")
        return ExpressionError(message.replace(UNKNOWN, "$(...)"))

    def expression(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ExpressionError(f"brackets nest more than {MAX_NESTING} deep")
        self.operand()
        while True:
            if self.accept("?"):
                self.expression()
                self.expect(":")
                self.operand()
            elif self.kind in _BINARY:
                self.accept(self.kind)
                self.operand()
            elif self.accept("macro"):
                if self.kind in _STARTS_VALUE:
                    self.operand()
            else:
                break
        self.depth -= 1

    def operand(self) -> None:
        while self.accept(*_UNARY):
            pass
        self.primary()
        while True:
            if self.accept("["):
                self.expression()
                self.expect("]")
            elif self.accept("."):
                self.attribute()
            elif self.accept("?:"):
                self.default()
            else:
                return

    def default(self) -> None:
        """The right side of ``?:`` takes no unary operator, but it does take a negative number."""
        minus = self.position
        if self.accept("-") and (self.kind, self.position) != ("number", minus + 1):
            raise self.error("a number, or parentheses around the value,")
        self.primary()

    def attribute(self) -> None:
        if not self.accept("name", "macro"):
            raise self.error("an attribute's name")

    def primary(self) -> None:
        word = self.word
        while self.accept("macro"):
            if self.accept("("):
                return self.items(")")
            if self.kind not in _STARTS_VALUE:
                return None
            while self.accept(*_UNARY):
                pass
            word = self.word
        if self.accept("name"):
            if self.accept("("):
                self.functions.add(word)
                self.items(")")
        elif self.accept("."):
            self.attribute()
        elif self.accept("("):
            self.expression()
            self.expect(")")
        elif self.accept("{"):
            self.items("}")
        elif self.accept("["):
            self.record()
        elif not self.accept("value", "number"):
            raise self.error("a value")
        return None

    def items(self, closing: str) -> None:
        separators = (",", ";") if closing == ")" else (",",)
        if not self.accept(closing):
            self.expression()
            while self.accept(*separators):
                self.expression()
            self.expect(closing, f"',' or {closing!r}")

    def record(self) -> None:
        while not self.accept("]"):
            if self.accept(";"):
                continue
            may_be_whole_entries = self.kind == "macro"
            self.attribute()
            if may_be_whole_entries and self.kind != "=":
                continue
            self.expect("=")
            self.expression()
            if self.kind not in (";", "]"):
                raise self.error("';' or ']'")
