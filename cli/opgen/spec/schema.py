"""The JSON Schema of a spec file, for editors. It is made from the tables that the loader reads."""

import json
from typing import Any

from opgen.spec.backends import BUILT_IN
from opgen.spec.dtypes import DTYPES
from opgen.spec.keys import BACKEND_KEYS, ENTRY_KEYS, Key

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_WORD: Schema = {"type": ["string", "boolean", "number"]}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _any_case(words: list[str]) -> Schema:
    """Editors offer the usual spelling, and accept the others."""
    patterns = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return {"anyOf": [{"enum": words}, {"type": "string", "pattern": f"^({'|'.join(patterns)})$"}]}


def _mapping(keys: dict[str, Key]) -> Schema:
    properties = {
        name: {"description": key.doc, "anyOf": [*_shapes(key), {"type": "null"}]}
        for name, key in keys.items()
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _shapes(key: Key) -> list[Schema]:
    if key.shape == "backends":
        settings = {"$ref": "#/definitions/backend"}
        value = {"anyOf": [settings, _list_of(settings), {"type": "null"}]}
        mapping = {
            "type": "object",
            "properties": dict.fromkeys(BUILT_IN, value),
            "additionalProperties": value,
        }
        return [_list_of({"anyOf": [{"enum": list(BUILT_IN)}, _TEXT, mapping]}), mapping, _TEXT]
    shapes: dict[str, list[Schema]] = {
        "text": [_TEXT],
        "flag": [{"type": "boolean"}],
        "words": [_TEXT, _list_of(_WORD)],
        "texts": [_list_of(_TEXT), _TEXT],
        "dtypes": [_list_of({"$ref": "#/definitions/dtype"}), _TEXT],
        "renames": [{"type": "object", "additionalProperties": _TEXT}],
        "mapping": [_mapping(key.keys or {})],
    }
    return shapes[key.shape]


def schema_text() -> str:
    entry: Schema = _mapping(ENTRY_KEYS) | {
        "required": ["args", "output"],
        "oneOf": [{"required": ["op"]}, {"required": ["backward_op"]}],
    }
    entry["properties"]["backward"]["examples"] = ["auto"]
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "opgen spec file",
        "type": ["array", "null"],
        "items": entry,
        "definitions": {"dtype": _any_case(list(DTYPES)), "backend": _mapping(BACKEND_KEYS)},
    }
    return json.dumps(schema, indent=2) + "\n"
