"""Nested types and values, from a seeded generator."""

import pyarrow as pa


def random_type(rng, depth):
    kind = rng.choice(["struct", "struct", "list", "map", "leaf"]) if depth else "leaf"
    if kind == "struct":
        return pa.struct({name: random_type(rng, depth - 1) for name in "ab"[: rng.randint(1, 2)]})
    if kind == "leaf":
        return rng.choice([pa.int32(), pa.string(), pa.float64()])
    inner = random_type(rng, depth - 1)
    return pa.list_(inner) if kind == "list" else pa.map_(pa.string(), inner)


def random_value(rng, kind):
    if rng.random() < 0.25:
        return None
    if pa.types.is_struct(kind):
        return {field.name: random_value(rng, field.type) for field in kind}
    if pa.types.is_map(kind):
        return [(key, random_value(rng, kind.item_type)) for key in "kl"[: rng.randrange(3)]]
    if pa.types.is_list(kind):
        return [random_value(rng, kind.value_type) for _ in range(rng.randrange(3))]
    return str(rng.randrange(9)) if kind == pa.string() else rng.randrange(9)
