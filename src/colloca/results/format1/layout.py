"""The JSON layout of format 1, rewritten as that of format 2. Format 1 named things as Colloca 0.1's classes did."""

from typing import Any

# For each class, its kind in format 2.
_KINDS = {
    "Trial": "network-field",
    "Box": "box",
    "MLP": "mlp",
    "Pooled": "pooled",
    "Constant": "constant",
    "Joined": "side-by-side",
    "Piecewise": "by-region",
    "Fourier": "msffn",
    "Convolutional": "cnn",
    "Recurrent": "rnn",
    "Transformer": "transformer",
    "Decomposed": "subdomains",
    "Overlaid": "format-1-sum",
    "Charted": "format-1-mlp",
}
# The fields whose key in format 2 is another word.
_KEYS = {
    "sharpness": "initial_scale",
    "stretch": "initial_factors",
    "extras": "formulas",
    "direct": "direct_axes",
    "span": "vector_axes",
    "time": "time_axis",
    "state": "state_size",
}


def upgraded(layout: dict[str, Any]) -> dict[str, Any]:
    """The solver's state is left out, so `resume` solves anew with the same settings."""
    unfinished = layout["unfinished"]
    return {
        "problem": _with_splines(layout["problem"]),
        "functions": layout["functions"],
        "formulas": {},
        "files": _value(layout["files"]),
        "headings": {},
        "report": layout["report"],
        "field": _windows(layout["field"]["entries"]),
        "reference": None,
        "modes": [],
        "history": {"steps": layout["steps"], "losses": layout["losses"], "snapshots": _value(layout["snapshots"])},
        "resume": unfinished and {"settings": _value(unfinished["entries"]["settings"]), "version": 0, "state": None},
    }


def _with_splines(statement: dict[str, Any]) -> dict[str, Any]:
    """Every table was a spline."""
    definitions = {
        name: entry | {"interpolation": "spline"} if isinstance(entry, dict) else entry
        for name, entry in statement.get("define", {}).items()
    }
    return statement | {"define": definitions}


def _windows(fields: dict[str, Any]) -> dict[str, Any]:
    record = {"windows": _value(fields["pieces"]), "axis": fields["axis"], "noise_steps": fields["modes"]}
    if fields["cores"]:
        return {"kind": "format-1-windows", "caps": fields["cores"]} | record
    return {"kind": "time-windows"} | record


def _value(value: Any) -> Any:
    if isinstance(value, list):
        return [_value(part) for part in value]
    if not isinstance(value, dict) or "array" in value:
        return value
    if "entries" in value:
        return {"map": {key: _value(part) for key, part in value["entries"].items()}}
    fields = {key: _value(part) for key, part in value["fields"].items() if (key, part) != ("extras", [])}
    if value.get("own"):
        return {"own": value["kind"], "fields": fields}
    return _record(value["kind"], fields)


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {"kind": _KINDS[name]} | {_KEYS.get(key, key): part for key, part in fields.items()}
    if name == "Trial":
        del record["active"]  # always null
        record["regions"] = record["regions"] and _regions(record["regions"]["map"])
    elif name == "Decomposed":
        record["initial_scales"] = record.pop("initial_scale")
    elif "formulas" in record:
        record |= {"kind": "format-1-mlp", "sees_coordinates": name == "MLP"}
    return record


def _regions(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "kind": "regions",
        "anchors": fields["anchors"],
        "labels": fields["labels"],
        "cuts": fields["cuts"],
        "split_at_sources": fields["sources"],
        "split_into_pieces": fields["pieces"],
    }
