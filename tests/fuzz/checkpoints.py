"""`varlib.load` on files from `varlib.save`, with the tree, the header or the bytes changed."""

import json

from fuzz import samples
from fuzz.mutations import ATOMS, a_few_times, mutated, mutated_bytes, mutated_text
from fuzz.oracles import REFUSED, attempt_to_load, check_state, describe, saved

TAGS = "list tuple set size dict ordered_dict counter variable parameter array array_scalar "
TAGS += "generator bytes float dtype device frozenset deque default_dict buffer subclass state "
TAGS += "ref global object bytearray complex types.SimpleNamespace builtins.list"
TREE_ATOMS = [*ATOMS, [], {}, *TAGS.split(), *samples.NUMPY_DTYPES, "f8,f8", "O", "nan", "AAAA"]
HEADER_ATOMS = [*ATOMS, [], {}, "BOOL", "U8", "I16", "I64", "F16", "BF16", "F32", "F64", "U16"]


def parts_of(data):
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def file_of(header, elements):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + elements


def damaged(rng, data):
    header, elements = parts_of(data)
    metadata = header["__metadata__"]
    match rng.randrange(12):
        case 0 | 1 | 2 | 3:
            tree = json.loads(metadata["varlib.tree"])
            for _ in a_few_times(rng):
                tree = mutated(rng, tree, [*TREE_ATOMS, *header, tree])
            metadata["varlib.tree"] = json.dumps(tree)
        case 4:
            deep = "[" * 100_000
            metadata["varlib.tree"] = mutated_text(rng, rng.choice([metadata["varlib.tree"], deep]))
        case 5 | 6 | 7:
            if rng.random() < 0.3:
                del header["__metadata__"]
            for _ in a_few_times(rng):
                header = mutated(rng, header, HEADER_ATOMS)
        case 8 | 9:
            storages = json.loads(metadata["varlib.storages"])
            for _ in a_few_times(rng):
                storages = mutated(rng, storages, [*ATOMS, [], {}, *header, storages])
            metadata["varlib.storages"] = json.dumps(storages)
        case 10:
            elements = rng.randbytes(len(elements))
        case _:
            return mutated_bytes(rng, data)
    return file_of(header, elements)


def try_checkpoint(rng):
    is_plain = rng.random() < 0.5
    state = samples.state(rng, samples.any_leaf) if is_plain else samples.entangled_state(rng)
    data = saved(state)
    if rng.random() < 0.1:
        assert describe(attempt_to_load(data, None)) == describe(state)
        return True
    loaded = attempt_to_load(damaged(rng, data), rng.choice([None, "cpu"]))
    if loaded is not REFUSED:
        check_state(loaded)
    return loaded is not REFUSED
