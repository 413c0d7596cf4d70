"""The arguments that pickle hands to varlib. A changed stream is never run: it can do anything."""

import operator
import pickle
import sys

import numpy as np

import varlib
from fuzz import samples
from fuzz.mutations import ATOMS, a_few_times, mutated, mutated_bytes
from fuzz.oracles import REFUSED, attempt, check_variable, describe_variable, is_small


class Slotted(varlib.Variable):
    __slots__ = ("unit",)


def odd_values():
    return [
        *ATOMS, *samples.DTYPES, "big", "little", "storage", "variable", (), [], {}, b"", dict,
        bytearray(8), memoryview(bytes(16))[::2], np.int64(2), np.zeros(2), Slotted,
        varlib.nn.Parameter, varlib.ones(2), varlib.tensor(1), varlib.ones(2, device="meta"),
        varlib.Storage(0), varlib.Storage(2**62, "meta"), varlib.Size([2]), varlib.float32,
    ]  # fmt: skip


def changed(rng, value, chance=1.0):
    for _ in a_few_times(rng) if rng.random() < chance else ():
        value = mutated(rng, value, odd_values())
    return value


def unpickle(rng, record, chance):
    record = changed(rng, record, chance)
    arguments = record if type(record) is tuple else (record,)
    return attempt(lambda: varlib._unpickle(*arguments), [RuntimeError], "unpickle: ")


def try_record(rng):
    """A storage's record, and then that of a Variable over it."""
    x = samples.variable(rng) if rng.random() < 0.9 else varlib.ones(2, 200)
    x = x.detach().to("meta") if rng.random() < 0.1 else x
    version, kind, storage, *fields = x.__reduce__()[1]
    record = list(storage.__reduce_ex__(rng.choice([2, 5]))[1])
    if not x.is_meta and rng.random() < 0.5:
        record[2], record[4] = rng.randbytes(record[3]), rng.choice(["little", "big"])
    storage = unpickle(rng, tuple(record), 0.3)
    if storage is REFUSED:
        return False
    assert pickle.loads(pickle.dumps(storage)).nbytes() == storage.nbytes() and repr(storage)
    for _ in range(rng.choice([0, 1, 1, 2])):
        fields[1:3] = (mutated(rng, part) if rng.random() < 0.5 else part for part in fields[1:3])
    loaded = unpickle(rng, (version, kind, storage, *fields), 0.4)
    if loaded is REFUSED:
        return False
    check_variable(loaded)
    if is_small(loaded) and not loaded.is_meta and record[4] == sys.byteorder:
        check_elements(loaded, storage.__reduce_ex__(2)[1][2])
    return True


def check_elements(x, payload):
    name = str(x.dtype).removeprefix("varlib.")
    elements = np.frombuffer(payload, name.replace("bool", "u1"), len(payload) // x.element_size())
    for index in list(np.ndindex(*x.shape))[:: 1 + x.numel() // 4]:
        expected = elements[sum(map(operator.mul, index, x.stride()))].astype(name).item()
        assert repr(x[index].item()) == repr(expected)


def everything_of(x):
    hooks = None if x.backward_hooks is None else list(x.backward_hooks.values())
    return describe_variable(x), id(x.grad), hooks, list(vars(x)), hasattr(x, "unit")


def try_changing(x, change, prefix):
    before = everything_of(x)
    if attempt(change, [RuntimeError], prefix) is REFUSED:
        assert everything_of(x) == before, "a refusal changed the Variable"
        return False
    assert x.grad is None or (x.grad.shape, x.grad.dtype) == (x.shape, x.dtype)
    check_variable(x.detach())
    return True


def try_extras(rng):
    x = Slotted(varlib.ones(2), requires_grad=rng.random() < 0.8)
    extras = {
        "state": x.__getstate__(),
        "grad": rng.choice([varlib.zeros(2), varlib.zeros(2), x]),
        "hooks": [(0, operator.neg)],
        "attributes": {"name": 1},
        "slots": {rng.choice(["unit", "unit", "shape", "data", "__class__", "__dict__", 1]): "kg"},
    }
    # A state never comes with hooks of its own, and cannot be undone once it is set.
    names = ["state"] if rng.random() < 0.1 else rng.sample(list(extras)[1:], rng.randint(1, 4))
    extras = changed(rng, {name: extras[name] for name in names}, 0.8)
    return try_changing(x, lambda: varlib._unpickle_extras(x, extras), "(unpickle|__setstate__): ")


def try_variable_state(rng):
    x, source = samples.variable(rng), samples.variable(rng)
    data, _, _, *flags = source.__getstate__()
    grad = rng.choice([None, data.clone(), x])
    state = changed(rng, (data, grad, rng.choice([None, {0: operator.neg}]), *flags), 0.8)
    return try_changing(x, lambda: x.__setstate__(state), "__setstate__: ")


def twister_words(state):
    """After 24 bytes come 624 words of 32 bits, with 8 bytes for each."""
    return state.flatten()[24 : 24 + 624 * 8].view(624, 8)[:, :4].tolist()


def try_generator_state(rng):
    generator = varlib.Generator().manual_seed(rng.getrandbits(64))
    before = generator.get_state().tolist()
    data = bytes(before) if rng.random() < 0.9 else bytes(before[:16]) + bytes(32)
    state = samples.in_some_layout(rng, np.frombuffer(mutated_bytes(rng, data), np.uint8))
    state = rng.choice([state[None], state.int(), state.to("meta"), None, *[state] * 12])
    outcome = attempt(
        lambda: generator.__setstate__(state), [RuntimeError, TypeError], "set_state: "
    )
    if outcome is REFUSED:
        assert generator.get_state().tolist() == before
    else:  # the state has bytes that mean nothing, and that are not kept
        assert twister_words(generator.get_state()) == twister_words(state)
    twin = pickle.loads(pickle.dumps(generator))
    draws = [varlib.randint(1000, (3,), generator=g).tolist() for g in (generator, twin)]
    assert draws[0] == draws[1]
    return outcome is not REFUSED


def try_small_type(rng):
    value = rng.choice([varlib.Size([2, 3]), varlib.device("cuda", 1), varlib.Generator()])
    kind, arguments = value.__reduce__()[:2]
    arguments = [changed(rng, argument) for argument in arguments]
    made = attempt(lambda: kind(*arguments), [RuntimeError, TypeError, UnicodeEncodeError])
    if made is not REFUSED:
        assert (
            repr(made) and pickle.loads(pickle.dumps(made)).__reduce__()[1] == made.__reduce__()[1]
        )
    return made is not REFUSED


def try_state(rng):
    return rng.choice([try_extras, try_variable_state, try_generator_state, try_small_type])(rng)
