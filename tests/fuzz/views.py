"""`varlib.save` on views of one storage, which must come back sharing just what they shared."""

import varlib
from fuzz.oracles import loaded, saved


def random_view(rng, x):
    for _ in range(rng.randint(0, 4)):
        if x.ndim == 0:
            break
        size = x.shape[dim := rng.randrange(x.ndim)]
        match rng.randrange(9):
            case 0 | 1 | 2:
                part = slice(start := rng.randrange(size), rng.randint(start + 1, size))
                x = x[
                    (*[slice(None)] * dim, slice(part.start, part.stop, rng.choice([1, 1, 2, 3])))
                ]
            case 3 | 4:
                x = x.select(dim, rng.randrange(size))
            case 5:
                x = x.transpose(dim, rng.randrange(x.ndim))
            case 6:
                x = x.unfold(dim, rng.randint(1, size), rng.randint(1, 3))
            case 7:
                x = x.expand(2, *x.shape)
            case _:
                x = x.diagonal() if x.ndim > 1 else x
    return x


def try_views(rng):
    """Whether the loaded storage is smaller than the saved one."""
    shape = [rng.randint(1, 7) for _ in range(rng.randint(1, 3))]
    flat = varlib.arange(400)
    base = flat[(start := rng.randrange(3)) : start + varlib.Size(shape).numel()].view(shape)
    views = [random_view(rng, base) for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.2:
        strides = [rng.randrange(12), rng.randrange(12)]
        views.append(flat.as_strided((rng.randint(1, 4), 3), strides, rng.randrange(20)))
    twins = loaded(saved(views))
    assert [x.tolist() for x in twins] == [x.tolist() for x in views]

    # Each element was its own old position. Once each is its new one, the two must pair off.
    (storage,) = {x.untyped_storage() for x in twins}
    length = storage.nbytes() // 8
    twins[0].as_strided((length,), (1,), 0).copy_(varlib.arange(length))
    old, new = (varlib.cat([x.flatten() for x in xs]).tolist() for xs in (views, twins))
    assert len(set(old)) == len(set(new)) == len(set(zip(old, new, strict=True)))
    assert length <= max(old) - min(old) + 1
    return length < base.numel()
