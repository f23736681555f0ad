"""Text to parse trees. Nothing that a user writes is ever run."""

import functools
import re

import lark

from colloca.errors import InputError

MAX_LENGTH = 20_000
MAX_NESTING = 60

_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
_QUANTITY = _NUMBER + r"\s*\[[^\[\]]*\]"

_GRAMMAR = rf"""
expression: sum [ASKED]
equation: sum ("=" | "==") sum
condition: equation [place] ["where" test]
         | [names] "periodic" "in" names -> periodic
names: NAME (("," | "and") NAME)*
place: "at" fixed (("," | "and") fixed)* -> at
     | "on" names -> on
     | "elsewhere" -> elsewhere
binding: NAME "=" sum
fixed: NAME ("=" | "==") sum -> binding

shape: solids
?solids: overlap (SIGN overlap)*
?overlap: solid (AMPERSAND solid)*
?solid: NAME -> named
      | NAME "(" (STRING | sum ("," sum)*) ")" -> made
      | MAKER "(" shape ("," sum)* ")" -> made
      | "(" solids ")"

?test: both | test "or" both -> either
?both: negation | both "and" negation -> both
?negation: comparison | "not" negation -> negation
?comparison: sum ((COMPARE | SAME) sum)*
?sum: term (SIGN term)*
?term: signed (TIMES signed)*
?signed: power | SIGN signed -> signed
?power: atom | atom _POWER signed -> power
?atom: NUMBER -> number
     | QUANTITY -> quantity
     | NAME -> name
     | NAME "(" argument ("," argument)* ")" -> call
     | atom "[" sum "]" -> index
     | "[" sum ("," sum)* "]" -> vector
     | "(" test ")"
?argument: test | binding

COMPARE.2: "<=" | ">=" | "<" | ">" | "≤" | "≥"
SAME.2: "=="
SIGN: "+" | "-"
AMPERSAND: "&"
MAKER.2: /(extrude|revolve|move|turn|mirror|repeat)(?=\s*\()/
STRING: /'[^']*'/ | /"[^"]*"/
_POWER.2: "^" | "**"
TIMES: "*" | "/"
NUMBER: /{_NUMBER}/
QUANTITY.2: /{_QUANTITY}/
ASKED.2: /in\s+\S.*/
NAME: /[^\W\d]\w*/
%ignore /\s+/
"""

# One character for one, so that positions in messages still match what was typed.
_PASTED = str.maketrans("−–×·⋅", "--***")

_FORMS = {
    "expression": "",
    "equation": " An equation has the form 'left = right'.",
    "condition": " A condition has the form 'u = 0 at x = 1', 'u = 0 on boundary' or 'periodic in x'.",
    "shape": " A shape has the form rectangle([0, 0], [2, 1]) - disk([1, 0], 0.5), or mesh('part.stl').",
}


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", start=list(_FORMS), propagate_positions=True)


def point_at(text: str, start: int, end: int, message: str) -> InputError:
    """An error that shows the text, with the offending part underlined."""
    first = max(0, start - 60)
    shown = re.sub(r"\s", " ", text[first : start + 100])
    return InputError(f"{message}\n    {shown}\n    {' ' * (start - first)}{'^' * min(max(end - start, 1), 100)}")


@functools.lru_cache(maxsize=1024)
def parse(text: str, form: str) -> lark.Tree:
    """Parse `text` as an expression, an equation, a condition or a shape. The tree is shared: do not change it."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the text is longer than {MAX_LENGTH} characters. Move parts of it into [define].")
    depth = 0
    for bracket in re.finditer(r"[][()]", text):
        depth += 1 if bracket[0] in "([" else -1
        if depth > MAX_NESTING:
            message = f"brackets nest more than {MAX_NESTING} deep. Move parts of the expression into [define]."
            raise point_at(text, *bracket.span(), message)
    if form == "condition" and (far := re.search(r"\bat\s+inf(inity)?\b(?!\s*=)", text)):
        message = (
            'the outside of a shape is not supported. An unbounded range is: write r = [1, "inf"] in [domain], and '
            "'at r = inf' here."
        )
        raise point_at(text, *far.span(), message)
    try:
        return _parser().parse(text.translate(_PASTED), start=form)
    except lark.UnexpectedInput as error:
        if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
            cause = "a bracket is never closed." if depth > 0 else "the text ends too early." + _FORMS[form]
            raise point_at(text, len(text), len(text), cause) from None
        start = error.pos_in_stream or 0
        raise point_at(text, start, start + 1, _explain(text[:start].rstrip(), text[start:], form)) from None


def has_quantity(text: str) -> bool:
    """Whether a number in the text carries a unit. A digit that ends a name, as in v1[2], is no number."""
    return re.search(r"(?<![\w.])[0-9.]+([eE][+-]?[0-9]+)?\s*\[", text) is not None


def split_quantity(token: str) -> tuple[str, str]:
    """The digits and the unit of '210[GPa]'."""
    digits, _, unit = token.removesuffix("]").partition("[")
    return digits.strip(), unit.strip()


def asked_unit(expression: lark.Tree) -> str | None:
    """The unit after 'in', as in 'T in degC'."""
    asked = expression.children[1]
    return None if asked is None else str(asked).removeprefix("in").strip()


def _explain(before: str, rest: str, form: str) -> str:
    word = re.split(r"(?<=.)\b|\s", rest.strip() or rest, maxsplit=1)[0][:20]
    if form == "shape":
        return f"'{word}' is not expected here." + _FORMS[form]
    if called := re.search(r"(\w+)\($", before):
        return f"'{word}' cannot be an argument of '{called[1]}'. Expressions hold only mathematics."
    if word[0] in "'′":
        return "primes are not derivatives here. Write u_x for u' and u_xx for u''."
    if word in ("at", "on", "elsewhere", "where", "periodic"):
        return f"'{word}' is not expected here. Places belong at the end of a condition." + _FORMS[form]
    if re.search(r"(?<![\w.])[0-9.]+$", before) and re.match(r"[^\W\d]|[°%]", word):
        return "an operator is missing. Write products with '*', as in 2*x, and units in brackets, as in 2[mm]."
    if re.search(r"[\w)]$", before) and re.match(r"[\w(]", word):
        return "an operator is missing. Write products with '*', as in 2*x." + _FORMS[form]
    if word[0] == "=":
        return "there is one '=' too many. Write one equation at a time, and compare with '==' after 'where'."
    return f"'{word}' is not expected here." + _FORMS[form]
