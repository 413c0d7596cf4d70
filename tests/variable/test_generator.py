"""Generators: seeds, saved states and copies."""

import copy
import pickle
from pathlib import Path

import pytest

import varlib
from varlib import Generator, cuda


def draw(generator=None):
    return varlib.randn(5, generator=generator).tolist()


def test_a_generator_has_a_stream_of_its_own():
    assert varlib.manual_seed(3) is varlib.default_generator
    generator = Generator().manual_seed(3)
    own = [draw(generator), draw(generator)]
    assert own[0] != own[1]
    assert [draw(), draw(varlib.default_generator)] == own


def test_a_subclass_serves_as_a_generator():
    class Own(Generator):
        pass

    assert draw(Own()) == draw(Generator())


def test_new_generators_start_alike():
    assert draw(Generator()) == draw(Generator(device="cpu"))
    assert Generator().device == varlib.device("cpu")


def test_seeds_are_64_bit_integers():
    generator = Generator()
    for seed in (0, 2**63, 2**64 - 1, -1, -(2**63)):
        assert generator.manual_seed(seed).initial_seed() == seed % 2**64
    for seed, exception in [(2**64, ValueError), (-(2**63) - 1, ValueError), (1.5, RuntimeError)]:
        with pytest.raises(exception):
            generator.manual_seed(seed)
    assert generator.initial_seed() == 2**63
    assert varlib.manual_seed(7.0).initial_seed() == varlib.initial_seed() == 7


def test_an_unpredictable_seed_can_be_used_again():
    seed = varlib.seed()
    assert varlib.initial_seed() == seed
    assert draw() == draw(Generator().manual_seed(seed))
    assert varlib.seed() != seed


def test_a_state_resumes_the_stream():
    varlib.manual_seed(5)
    draw()
    state = varlib.get_rng_state()
    expected = draw()
    varlib.manual_seed(6)
    varlib.set_rng_state(state)
    assert (draw(), varlib.initial_seed()) == (expected, 5)
    assert draw(Generator().set_state(varlib.stack([state, state], 1)[:, 0])) == expected


def test_a_state_keeps_the_spare_normal_draw_and_a_seed_drops_it():
    generator = Generator().manual_seed(1)
    first = draw(generator)  # an odd number
    assert draw(Generator().set_state(generator.get_state())) == draw(generator)
    varlib.randn(1, generator=generator.manual_seed(2))
    assert draw(generator.manual_seed(1)) == first


def test_version_1_states_seed_the_stream_repeatably():
    """Each holds the default state after manual_seed(7) and 0, 1 and 2 draws, and a Generator."""
    data = Path(__file__).parents[1] / "data"
    for states, generator in (
        varlib.load(data / "v1_random.checkpoint"),
        pickle.loads((data / "v1_random.pickle").read_bytes()),
    ):
        firsts = []
        for state in states:
            varlib.set_rng_state(state)
            firsts.append(varlib.randint(10**6, ()).item())
            assert varlib.initial_seed() == 7
        assert firsts == [431673, 187406, 667934]
        assert varlib.randint(10**6, (), generator=generator).item() == firsts[-1]


def test_cuda_has_generators_of_its_own():
    def shuffle(generator):
        return varlib.randperm(20, generator=generator).tolist()

    varlib.manual_seed(4)
    on_cpu, on_cuda = varlib.get_rng_state(), cuda.get_rng_state()
    assert cuda.initial_seed() == 4
    assert shuffle(Generator().set_state(on_cpu)) != shuffle(Generator().set_state(on_cuda))
    cuda.manual_seed(5)
    assert (cuda.initial_seed(), varlib.equal(cuda.get_rng_state(1), on_cuda)) == (5, True)
    for reseed in (cuda.seed, cuda.seed_all, lambda: cuda.manual_seed_all(6)):
        before = cuda.initial_seed()
        reseed()
        assert cuda.initial_seed() != before
    cuda.set_rng_state(on_cuda)
    assert cuda.initial_seed() == 4
    cuda.set_rng_state(varlib.tensor([9] + [0] * 15, dtype=varlib.uint8))  # as PyTorch's is
    assert cuda.initial_seed() == 9
    assert varlib.equal(varlib.get_rng_state(), on_cpu)


def state_with(start, stop, byte):
    state = Generator().get_state()
    state[start:stop] = byte
    return state


def state_of(data):
    return varlib.tensor(list(data), dtype=varlib.uint8)


@pytest.mark.parametrize(
    ("state", "exception", "message"),
    [
        (None, TypeError, "uint8 Variable"),
        (varlib.zeros(5056), TypeError, "uint8 Variable"),
        (Generator().get_state().to("meta"), TypeError, "on the CPU"),
        (Generator().get_state()[0], RuntimeError, "5056 bytes"),
        (Generator().get_state().repeat(2), RuntimeError, "5056 bytes"),
        (state_of(bytes(16)), RuntimeError, "5056 bytes"),
        (state_of(b"varlibG\x02" + bytes(40)), RuntimeError, "5056 bytes"),
        (state_with(8, 12, 0), RuntimeError, "no place"),
        (state_with(8, 12, 255), RuntimeError, "no place"),
        (state_with(8, 10, 3), RuntimeError, "no place"),
        (state_with(12, 16, 0), RuntimeError, "no place"),
        (state_with(16, 24, 255), RuntimeError, "no place"),
        (state_with(16, 18, 3), RuntimeError, "no place"),
        (state_with(25, 5016, 0), RuntimeError, "all zero"),
    ],
)
def test_a_bad_state_changes_nothing(state, exception, message):
    before = varlib.get_rng_state()
    with pytest.raises(exception, match=f"set_rng_state: .*{message}"):
        varlib.set_rng_state(state)
    assert varlib.equal(varlib.get_rng_state(), before)


@pytest.mark.parametrize(
    "duplicate",
    [Generator.clone_state, copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))],
)
def test_a_copy_goes_on_independently(duplicate):
    generator = Generator().manual_seed(8)
    draw(generator)
    twin = duplicate(generator)
    assert (draw(twin), twin.initial_seed()) == (draw(generator), 8)


def test_fork_rng_puts_the_stream_back():
    with pytest.raises(KeyError), varlib.random.fork_rng():
        inside = draw()
        raise KeyError
    with varlib.random.fork_rng(enabled=False):
        assert draw() == inside
    assert draw() != inside


@pytest.mark.parametrize(
    ("options", "seeds"),
    [
        ({}, (1, 1)),
        ({"devices": [0]}, (1, 1)),
        ({"devices": ["cuda:1"]}, (1, 2)),
        ({"devices": []}, (1, 2)),
        ({"device_type": "cpu"}, (1, 2)),
        ({"device_type": "meta"}, (2, 2)),
    ],
)
def test_fork_rng_covers_the_devices_named(options, seeds):
    varlib.manual_seed(1)
    with varlib.random.fork_rng(**options):
        varlib.manual_seed(2)
    assert (varlib.initial_seed(), cuda.initial_seed()) == seeds


def test_only_a_generator_will_do():
    with pytest.raises(TypeError, match=r"rand: argument 'generator' must be a varlib\.Generator"):
        varlib.rand(2, generator=3)
