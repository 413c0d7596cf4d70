"""`varlib.load` on files from `torch.save`, with the pickle's opcodes or the archive changed."""

import functools
import io
import itertools
import pickle
import pickletools
import zipfile
from pathlib import Path

from fuzz import samples
from fuzz.mutations import ATOMS, a_few_times, mutated, mutated_bytes, spliced
from fuzz.oracles import REFUSED, attempt_to_load, check_state, describe

SEEDS = sorted(Path(__file__).parents[1].glob("data/torch_*.pt"))
OLD_SEED = Path(__file__).parents[1] / "data/old_torch_state.pt"

GLOBALS = (
    "collections.OrderedDict collections.Counter __builtin__.set __builtin__.bytes _codecs.encode "
    "torch.Size torch.device torch.int8 torch.BoolStorage torch.HalfStorage torch.LongStorage "
    "torch._utils._rebuild_tensor_v2 torch._utils._rebuild_parameter numpy.dtype numpy.ndarray "
    "numpy.core.multiarray.scalar numpy._core.multiarray._reconstruct no_such_module.name "
    "torch._utils._rebuild_tensor torch._utils._rebuild_tensor_v3 torch.storage.UntypedStorage "
    "torch._tensor._rebuild_from_type_v2 torch.Tensor torch.nn.parameter.Parameter torch.uint64 "
    "torch._utils._rebuild_meta_tensor_no_storage __builtin__.bytearray __builtin__.complex "
    "torch._utils._rebuild_device_tensor_from_cpu_tensor torch.FloatTensor types.SimpleNamespace"
)
WITHOUT_ARGUMENT = [op.code.encode("latin1") for op in pickletools.opcodes if op.arg is None]
WORDS = ["0", "1", "storage", "f8", "b1", "i2", "O8", "U3", ">", "|", "items", "_metadata", "neg"]
# Each doubles what the value on top of the stack stands for, or nests it.
GROWTH = [b"q\x09h\x09\x86", b"q\x090]h\x09ah\x09a", b"\x85"]


@functools.cache
def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@functools.lru_cache(len(SEEDS) + 10)
def opcodes_of(pickled):
    """Each opcode's bytes, and its value if it is a number or text."""
    found = list(pickletools.genops(pickled))
    spans = itertools.pairwise([*(start for _, _, start in found), len(pickled)])
    return [
        (pickled[start:end], argument if opcode.name.endswith(("INT", "INT1", "UNICODE")) else None)
        for (opcode, argument, _), (start, end) in zip(found, spans, strict=True)
    ]


def literal(value):
    return pickletools.optimize(pickle.dumps(value, 2))[2:-1]


def novel_opcodes(rng):
    match rng.randrange(8):
        case 0 | 1:
            return rng.choice(WITHOUT_ARGUMENT)
        case 2 | 3:
            return pickle.BINGET + bytes([rng.randrange(30)])
        case 4:
            return "c{}\n{}\n".format(*rng.choice(GLOBALS.split()).rsplit(".", 1)).encode()
        case 5:
            return rng.choice(GROWTH) * rng.choice([1, 3, 60, 3000])
        case 6:  # an earlier value as the argument of a call, as a key, or as a state
            return rng.choice([b"h%c\x85R", b"h%cNs", b"h%cb"]) % rng.randrange(30)
    return literal(rng.choice(ATOMS))


def damaged_pickle(rng, pickled):
    opcodes = list(opcodes_of(pickled))
    for _ in a_few_times(rng):
        values = [at for at, (_, value) in enumerate(opcodes) if value is not None]
        if values and rng.random() < 0.5:
            at = rng.choice(values)
            opcodes[at] = literal(mutated(rng, opcodes[at][1], ATOMS + WORDS)), None
        else:
            opcodes = spliced(rng, opcodes, [(novel_opcodes(rng), None)])
    return b"".join(code for code, _ in opcodes)


def archive_of(entries, compressed=()):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            method = zipfile.ZIP_DEFLATED if name in compressed else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data, method)
    return stream.getvalue()


def with_damaged_field(rng, data):
    """Changes one of the first bytes of a header, where the flags, sizes and offsets are."""
    headers = [at for at in range(len(data)) if data[at : at + 2] == b"PK"]
    at = rng.choice(headers) + rng.randrange(4, 46)
    field = rng.choice([b"\0", b"\1", b"\x08", b"\xff", b"\xff" * 4, rng.randbytes(2)])
    return data[:at] + field + data[at + len(field) :]


def damaged(rng, entries):
    name = rng.choice(sorted(entries))
    match rng.randrange(14):
        case 0:
            return archive_of({other: data for other, data in entries.items() if other != name})
        case 1:
            return archive_of(entries | {name: mutated_bytes(rng, entries[name])})
        case 2:
            data = archive_of(entries | rng.choice([{}, {name: bytes(100_000)}]), compressed=[name])
            return rng.choice([data, mutated_bytes(rng, data)])
        case 3:
            return mutated_bytes(rng, archive_of(entries))
        case 4 | 5:
            return with_damaged_field(rng, archive_of(entries))
        case 6:
            return archive_of(entries | {"data.pkl": mutated_bytes(rng, entries["data.pkl"])})
    return archive_of(entries | {"data.pkl": damaged_pickle(rng, entries["data.pkl"])})


def try_torch_file(rng):
    if rng.random() < 0.6:
        entries = entries_of(rng.choice(SEEDS))
    else:  # without tensors, torch.save's pickle is the ordinary one
        state = samples.state(rng, samples.plain_leaf)
        entries = {"data.pkl": pickle.dumps(state, rng.choice([0, 1, 2, 2, 2, 2, 3, 4]))}
        if rng.random() < 0.25:
            assert describe(attempt_to_load(archive_of(entries), None)) == describe(state)
            return True
    loaded = attempt_to_load(damaged(rng, entries), rng.choice([None, "cpu"]))
    if loaded is not REFUSED:
        check_state(loaded)
    return loaded is not REFUSED


@functools.cache
def parts_of_old_file():
    """Its five pickles, and then its storages."""
    data, ends = OLD_SEED.read_bytes(), [0]
    for _ in range(5):
        *_, (_, _, stop) = pickletools.genops(data[ends[-1] :])
        ends.append(ends[-1] + stop + 1)
    return [data[start:end] for start, end in itertools.pairwise([*ends, len(data)])]


def try_old_torch_file(rng):
    parts = list(parts_of_old_file())
    at = rng.choice([0, 1, 2, 3, 3, 3, 3, 3, 3, 3, 4, 5])
    spoil = mutated_bytes if at == 5 or rng.random() < 0.2 else damaged_pickle
    parts[at] = spoil(rng, parts[at])
    loaded = attempt_to_load(b"".join(parts), rng.choice([None, "cpu"]))
    if loaded is not REFUSED:
        check_state(loaded)
    return loaded is not REFUSED
