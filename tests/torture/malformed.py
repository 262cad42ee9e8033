"""Wrong messages: well-formed ones with absurd values, and damaged ones."""

import math
from datetime import UTC, datetime

import msgspec
from msgspec import inspect

_INTEGERS = (0, 1, 2, 3, 7, 40, -1, 255, 256, 2**31, 2**53, 2**63 - 1, 2**64 - 1, -(2**63))
_FLOATS = (0.0, 0.5, 3.0, 20.0, 90.0, 1540.0, 1650.0, -1.0, 1e-300, 1e8, 1e15, -1e308, 1e308)
_TEXTS = ("", " ", "a", "r1c1", "A1", "\0", "=1+1", "<b>", "é\u202e", "\n", "#00ff00", "x" * 5000)
_BYTES = (b"", b"\0", b"{}", b"[" * 5000, b"\x89PNG\r\n\x1a\n", b"\x91" * 5000, bytes(300))
_STRANGERS = (None, True, -1, 0.5, "a", b"a", [], {}, [[[]]], {"a": 1})


def absurd(rng, kind, **fixed):
    """A value of a type, as plain data. Fields that are named in `fixed` mostly have that value."""
    return _value(rng, inspect.type_info(kind), fixed)


def damaged(rng, message):
    at = rng.randrange(len(message))
    return rng.choice(
        [
            message[:at],
            message[:at] + rng.randbytes(1) + message[at + 1 :],
            message[:at] + rng.randbytes(rng.randrange(1, 9)) + message[at:],
            message[:at] + b"\xdd\xff\xff\xff\xff",  # an array of four thousand million
            message[:at] + rng.choice([b"\x91", b"[", b'{"a":']) * 10_000,
            message + message,
            rng.randbytes(rng.randrange(300)),
        ]
    )


def altered(rng, tree):
    """Plain data with one of its values replaced, mostly by one of its own type."""
    if tree and isinstance(tree, dict | list | tuple) and rng.random() < 0.95:
        copy = dict(tree) if isinstance(tree, dict) else list(tree)
        key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        copy[key] = altered(rng, copy[key])
        return copy
    like = {int: _INTEGERS, float: (*_FLOATS, math.nan), str: _TEXTS, bytes: _BYTES}
    return rng.choice(like.get(type(tree), _STRANGERS) if rng.random() < 0.9 else _STRANGERS)


def plain(message):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message))


def _value(rng, kind, fixed):
    def some(item, least=0):
        return [_value(rng, item, fixed) for _ in range(least + rng.choice([0, 1, 1, 3]))]

    match kind:
        case inspect.UnionType():
            return _value(rng, rng.choice(kind.types), fixed)
        case inspect.StructType():
            fields = {
                field.name: fixed[field.name]
                if field.name in fixed and rng.random() < 0.95
                else _value(rng, field.type, fixed)
                for field in kind.fields
                if field.required or field.name in fixed or rng.random() < 0.5
            }
            return fields | ({kind.tag_field: kind.tag} if kind.tag else {})
        case inspect.ListType() | inspect.VarTupleType():
            return some(kind.item_type, kind.min_length or 0)
        case inspect.TupleType():
            return [_value(rng, item, fixed) for item in kind.item_types]
        case inspect.DictType():
            return {key: _value(rng, kind.value_type, fixed) for key in some(kind.key_type)}
        case inspect.LiteralType():
            return rng.choice(kind.values)
        case inspect.EnumType():
            return rng.choice(list(kind.cls)).value
    choices = {
        inspect.IntType: _INTEGERS[: rng.choice([6, 6, 6, None])],
        inspect.FloatType: (*_FLOATS, math.nan, math.inf)[: rng.choice([7, 7, 7, None])],
        inspect.StrType: _TEXTS,
        inspect.BytesType: _BYTES,
        inspect.BoolType: (False, True),
        inspect.NoneType: (None,),
        inspect.DateTimeType: (datetime(2031, 5, 17, tzinfo=UTC),),
    }
    return rng.choice(choices.get(type(kind), _STRANGERS))
