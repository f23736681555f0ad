"""Equations and conditions as MathML, in the form in which they were written."""

import html
import re
import unicodedata
from decimal import Decimal
from typing import Any

from colloca.language.grammar import asked_unit, parse, split_quantity

_WORDS = {"either": "or", "both": "and"}
_OPERATORS = {"grad": "∇", "div": "∇·", "laplace": "∇²"}
_CALLS = {"trace": "tr", "maximum": "max", "minimum": "min"}
_SYMBOLS = {"eye": "𝐈", "inf": "∞"}
_THIN_SPACE = '<mspace width="0.17em"/>'
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_FENCE = '<mo lspace="0" rspace="0">{}</mo>'
_SIGNS = {"-": "−", "*": "·", "<=": "≤", ">=": "≥", "==": "="}


def typeset(text: str, form: str) -> str:
    """`form` is 'expression', 'equation' or 'condition'."""
    return f'<math displaystyle="true">{_node(parse(text, form))}</math>'


def definition(name: str, text: str) -> str:
    return f'<math displaystyle="true">{_row(_name(name), _tag("mo", "="), _node(parse(text, "expression")))}</math>'


def _tag(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def _row(*parts: str) -> str:
    return f"<mrow>{''.join(parts)}</mrow>"


def _word(text: str) -> str:
    return _tag("mtext", f"\u2002{text}\u2002")


def _name(name: str) -> str:
    base, _, below = name.partition("_")
    if base and below:
        return f"<msub>{_name(base)}{_tag('mi', below)}</msub>"
    try:
        case = "CAPITAL" if name[0].isupper() else "SMALL"
        return _tag("mi", unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}"))
    except KeyError:
        return _tag("mi", name)


def _number(text: str) -> str:
    """A long row of zeros, as TOML's 210e9 becomes, is shown as a power of ten."""
    if re.fullmatch(r"[1-9][0-9]*000000(\.0)?", text):
        text = format(Decimal(text).normalize(), "e")
    digits, _, power = text.lower().partition("e")
    if not power:
        return _tag("mn", digits)
    ten = f"<msup><mn>10</mn>{_tag('mn', str(int(power)).replace('-', '−'))}</msup>"
    return _row(_tag("mn", digits), _tag("mo", "×"), ten)


def _unit(text: str) -> str:
    text = re.sub(r"(?:\^|\*\*)(-?[0-9]+)(?![0-9.])", lambda power: power[1].translate(_SUPERSCRIPTS), text)
    return _tag("mtext", re.sub(r"\bdeg(?=[CF]\b)", "°", text).replace("*", "·"))


def _listed(parts: Any, left: str = "", right: str = "") -> str:
    inner = _tag("mo", ",").join(map(_node, parts))
    return _row(_FENCE.format(left), inner, _FENCE.format(right)) if left else inner


def _wrapped(tree: Any, *loose: str) -> str:
    """The parse tree has no brackets, so they come back where a node binds more loosely than its place needs."""
    return _listed([tree], "(", ")") if tree.data in ("sum", "signed", *loose) else _node(tree)


def _node(tree: Any) -> str:
    if isinstance(tree, str):
        return _name(tree)
    parts = tree.children
    match tree.data:
        case "name":
            return _name(_SYMBOLS.get(parts[0], parts[0]))
        case "expression" if unit := asked_unit(tree):
            return _row(_node(parts[0]), _word("in"), _unit(unit))
        case "expression":
            return _row(_node(parts[0]))
        case "number":
            return _number(parts[0])
        case "quantity":
            digits, unit = split_quantity(parts[0])
            return _row(_number(digits), _THIN_SPACE, _unit(unit))
        case "sum" | "comparison":
            signs = [_tag("mo", _SIGNS.get(sign, sign)) for sign in parts[1::2]]
            rest = map(_wrapped if tree.data == "sum" else _node, parts[2::2])
            return _row(_node(parts[0]), *(sign + term for sign, term in zip(signs, rest)))
        case "term":
            result = _node(parts[0]) if parts[1] == "/" or parts[0].data == "signed" else _wrapped(parts[0])
            for sign, factor in zip(parts[1::2], parts[2::2]):
                gap = _tag("mo", "·") if factor.data in ("number", "quantity") else _THIN_SPACE
                result = (
                    f"<mfrac>{result}{_node(factor)}</mfrac>" if sign == "/" else _row(result, gap, _wrapped(factor))
                )
            return result
        case "signed":
            return _row(_tag("mo", _SIGNS.get(parts[0], parts[0])), _wrapped(parts[1]))
        case "power":
            return f"<msup>{_wrapped(parts[0], 'term', 'power', 'quantity')}{_node(parts[1])}</msup>"
        case "call" if parts[0] == "sqrt":
            return f"<msqrt>{_node(parts[1])}</msqrt>"
        case "call" if parts[0] == "transpose":
            return f"<msup>{_wrapped(parts[1], 'term', 'power', 'call')}{_tag('mi', '⊤')}</msup>"
        case "call" if parts[0] in _OPERATORS:
            return _row(_tag("mi", _OPERATORS[parts[0]]), _wrapped(parts[1], "term"))
        case "call":
            return _row(_tag("mi", _CALLS.get(parts[0], parts[0])), _listed(parts[1:], "(", ")"))
        case "vector":
            return _listed(parts, "[", "]")
        case "index":
            return f"<msub>{_wrapped(parts[0], 'term')}{_node(parts[1])}</msub>"
        case "equation" | "binding":
            return _row(_node(parts[0]), _tag("mo", "="), _node(parts[1]))
        case "either" | "both":
            return _word(_WORDS[tree.data]).join(_wrapped(part, "either") for part in parts)
        case "negation":
            return _row(_word("not"), _wrapped(parts[0], "either", "both"))
        case "condition":
            return _row(*map(_node, filter(None, parts[:2])), *((_word("where"), _node(parts[2])) if parts[2] else ()))
        case "periodic":
            return _row(_node(parts[0]) if parts[0] else "", _word("periodic in"), _node(parts[1]))
        case "at" | "on" | "elsewhere":
            return _row(_word(tree.data), _listed(parts))
    return _row(_listed(parts))
