"""Writes a program one statement at a time, to suit the variables that it has made so far.

Most statements are valid. The rest are the mistakes that people make, such as writing to a leaf.
"""

import math
import random

SMALL_SHAPES = [(), (1,), (3,), (4,), (6,), (2, 2), (2, 3), (3, 3), (3, 1), (2, 3, 2), (0, 3)]
LAZY_SHAPES = [(64, 64), (4096,)]  # clones share their memory
THREADED_SHAPES = [(300, 300)]
OTHER_DTYPES = ["float32", "float32", "float32", "int64", "int32", "bool"]
NUMBERS = ["2", "-1", "0.5", "1.5", "0", "1", "3"]


class Generator:
    """`variables` is the program's live namespace: a dict of tensors, oldest first."""

    def __init__(self, seed, variables):
        self.random = random.Random(seed)
        self.variables = variables
        self.names_used = 0
        self.has_changed_flags = False
        size = self.random.random()
        shapes = THREADED_SHAPES if size < 0.002 else LAZY_SHAPES if size < 0.03 else SMALL_SHAPES
        self.shapes = self.random.choices(shapes, k=2)
        # Each program leaves some kinds of statement out, so that the others meet more often.
        self.kinds, self.weights = zip(
            *(
                (kind, weight)
                for kind, weight, share in self.menu()
                if self.random.random() < share
            ),
            strict=True,
        )

    def menu(self):
        """Each kind of statement, its weight, and the share of programs that have it."""
        return [
            (self.leaf, 1, 1),
            (self.computation, 5, 1),
            (self.backward, 2, 1),
            (self.view, 6, 0.9),
            (self.several_views, 1.5, 0.4),
            (self.in_place, 4, 0.8),
            (self.index_assignment, 3, 0.7),
            (self.in_place_view, 1, 0.2),
            (self.out_argument, 1, 0.2),
            (self.copy, 2, 0.6),
            (self.flags, 1.5, 0.3),
            (self.data, 1.5, 0.2),
            (self.hook, 2, 0.4),
            (self.function, 2, 0.3),
            (self.grad, 2, 0.6),
            (self.use_of_grad, 2, 0.4),
            (self.unrecorded, 2, 0.4),
            (self.deletion, 0.5, 0.5),
        ]

    def statements(self):
        yield self.leaf(requires_grad=True)
        yield self.leaf()
        yield self.computation()
        for _ in range(self.random.randint(4, 18)):
            yield self.statement()
        if results := [name for name, x in self.variables.items() if x.requires_grad]:
            yield f"loss({', '.join(results[-6:])}).backward(retain_graph=False)"

    def statement(self):
        return self.random.choices(self.kinds, self.weights)[0]()

    # Choices

    def one_of(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def seed(self):
        return self.random.randrange(8)

    def fresh(self):
        self.names_used += 1
        return f"v{self.names_used}"

    def pick(self, suits=None):
        """A name and its shape. Mostly a recent variable that suits, but now and then any."""
        names = list(self.variables)
        if suits and self.chance(0.93):
            names = [name for name in names if suits(self.variables[name])] or names
        name = self.random.choice(names[-3:] if self.chance(0.5) else names)
        return name, tuple(self.variables[name].shape)

    def pick_tracked(self):
        return self.pick(lambda x: x.requires_grad)

    def pick_writable(self):
        def is_writable(x):
            owner = x if x._base is None else x._base
            return not (owner.requires_grad and owner.is_leaf)

        return self.pick(is_writable)

    def operand(self, shape, number=True):
        """An expression that can be broadcast to the shape."""
        if number and self.chance(0.2):
            return self.one_of(*NUMBERS)
        name, own_shape = self.pick()
        if self.chance(0.5):
            name, own_shape = self.pick(lambda x: broadcasts(x.shape, shape))
        count, available = math.prod(shape), math.prod(own_shape)
        if broadcasts(own_shape, shape) or (self.chance(0.02) and count * available < 1000):
            return name
        if available >= count:
            start = self.random.randint(0, available - count)
            return f"{name}.flatten()[{start}:{start + count}].reshape({shape})"
        return self.one_of(f"{name}.sum()", f"numbers({shape}, {self.seed()})")

    def source(self, target, shape, number=True):
        """An operand for an op that writes to the target."""
        operand = self.operand(shape, number)
        return f"apart({operand}, {target})" if "v" in operand else operand

    def dim(self, shape):
        return self.random.randrange(max(len(shape), 1))

    def dim_and_size(self, shape):
        dim = self.dim(shape)
        return dim, shape[dim] if shape else 1

    def reshaped(self, shape):
        count = math.prod(shape)
        factor = self.one_of(*(n for n in (1, 2, 3, 4) if count % n == 0))
        return self.one_of((count,), (factor, count // factor), (count // factor, factor), shape)

    def basic_index(self, shape):
        """The text between the brackets, and the shape that it selects."""
        parts, selected = [], []
        for size in shape[: self.random.randint(1, 3)]:
            if size and self.chance(0.45):
                parts.append(str(self.random.randrange(-size, size)))
                continue
            start = self.random.randint(0, size // 2)
            stop, step = self.random.randint(min(start + 1, size), size), self.one_of(1, 1, 2)
            parts.append(f"{start}:{stop}:{step}" if self.chance(0.7) else ":")
            selected.append(size if parts[-1] == ":" else len(range(start, stop, step)))
        return ", ".join(parts) or "...", (*selected, *shape[len(parts) :])

    def positions(self, size, repeats):
        count = self.random.randint(1, 3) if size else 0
        if repeats:
            return self.random.choices(range(size), k=count)
        return self.random.sample(range(size), min(count, size))

    def index_tensor(self, size, repeats):
        positions = self.positions(size, repeats)
        return f"torch.tensor({positions}, dtype=torch.int64)", len(positions)

    # Expressions

    def view_of(self, x, shape):
        (dim, size), other = self.dim_and_size(shape), self.dim(shape)
        start = self.random.randint(0, size // 2)
        if self.chance(0.35):
            return f"{x}[{self.basic_index(shape)[0]}]"
        window = self.random.randint(min(size, 1), min(size, 3))
        return self.one_of(
            f"{x}.view({self.reshaped(shape)})",
            f"{x}.reshape({self.reshaped(shape)})",
            f"{x}.transpose({dim}, {other})",
            f"{x}.transpose(0, -1)",
            f"{x}.permute({self.random.sample(range(len(shape)), len(shape))})",
            f"{x}.select({dim}, {start})",
            f"{x}.narrow({dim}, {start}, {self.random.randint(0, size - start)})",
            f"{x}.expand({(self.one_of(1, 2), *(2 if n == 1 else n for n in shape))})",
            f"{x}.squeeze()",
            f"{x}.unsqueeze({dim})",
            f"{x}.flatten()",
            f"{x}.view_as({x})",
            f"{x}[None]",
            f"{x}.diagonal({self.one_of(0, 0, 1, -1)})" if len(shape) > 1 else f"{x}[...]",
            f"{x}.unfold({dim}, {window}, {self.one_of(1, 2, 3)})",
            self.strided_view_of(x, shape),
        )

    def strided_view_of(self, x, shape):
        rows, columns = self.one_of(1, 2), self.one_of(1, 2, 3)
        strides = self.one_of((columns, 1), (1, rows), (1, 1), (0, 1), (3, 2))
        if (rows - 1) * strides[0] + (columns - 1) * strides[1] >= math.prod(shape):
            return f"{x}.as_strided({x}.shape, {x}.stride())"
        return f"{x}.as_strided({(rows, columns)}, {strides})"

    def seed_for(self, x, shape):
        """A gradient to start from: some are temporaries that the pass could take over."""
        seed = self.seed()
        return self.one_of(
            f"like({x}, {seed})",
            f"like({x}, {seed})[...]",
            f"like({x}.transpose(0, -1), {seed}).transpose(0, -1)",
            f"numbers((), {seed}).expand({shape})",
            self.pick(lambda other: other.shape == shape)[0],
            self.pick(lambda other: other.shape == shape)[0] + self.one_of(".detach()", ".data"),
            self.pick(lambda other: other.shape == shape)[0] + self.one_of(".clone()", "[...]"),
        )

    def start_of_pass(self):
        """The outputs and their seeds."""
        (x, shape), (y, other_shape) = self.pick_tracked(), self.pick_tracked()
        return self.one_of(
            (f"loss({x})", None),
            (f"loss({x}, {y})", None),
            (f"{x}.sum()", None),
            (f"{x}.sum() + {y}.sum()", None),
            (x, self.seed_for(x, shape)),
            (x, self.seed_for(x, shape)),
            (f"[{x}, {y}]", f"[{self.seed_for(x, shape)}, {self.seed_for(y, other_shape)}]"),
        )

    def pass_options(self):
        return self.one_of(
            *(", retain_graph=False", ", retain_graph=True", ", retain_graph=True"),
            ", create_graph=True",
        )

    # Statements

    def leaf(self, requires_grad=False):
        shape = self.one_of(*self.shapes)
        dtype = "float64" if requires_grad or self.chance(0.7) else self.one_of(*OTHER_DTYPES)
        source = f"numbers({shape}, {self.seed()}, {dtype!r})"
        if len(shape) > 1 and self.chance(0.15):
            source += ".transpose(0, -1).detach()"
        if requires_grad or (dtype.startswith("float") and self.chance(0.5)):
            source += ".requires_grad_()"
        return f"{self.fresh()} = {source}"

    def computation(self):
        x, shape = self.pick_tracked() if self.chance(0.6) else self.pick()
        (dim, size), y = self.dim_and_size(shape), self.operand(shape)
        tensor = self.operand(shape, number=False)
        is_matrix = 0 < len(shape) < 3 and shape[0] <= 300 and self.variables[x].is_floating_point()
        expression = self.one_of(
            *(f"{x} + {y}", f"{x} + {y}", f"{y} - {x}", f"{x} * {y}", f"{x} * {y}", f"{x} * 1"),
            *(f"{x} + {x}", f"{x} * {x}", f"-{x}", f"{x} / 2", f"{x} ** 2", f"{x}.clone()"),
            *(f"{x}.tanh()", f"{x}.sin()", f"{x}.sigmoid()", f"{x}.sum({dim})", f"{x}.sum()"),
            f"{x}.cumsum({dim})",
            f"{x}.flip({dim}).contiguous()",
            f"{x}[{self.basic_index(shape)[0]}].sum() + {x}",
            f"{x}[mask({shape}, {self.seed()})]",
            f"{x}.index_select({dim}, {self.index_tensor(size, repeats=True)[0]})",
            f"torch.where(mask({shape}, {self.seed()}), {x}, {tensor})",
            f"torch.stack([{x}, {x} * 2], {dim})",
            f"torch.cat([{x}, {x}], {dim})" if shape else f"{x} + 1",
            f"{x} @ {x}.transpose(0, -1) / 64" if is_matrix else f"{x} - 1",
            f"sum(row * 2 for row in {x}[:3])" if shape and shape[0] else f"{x}.sum()",
        )
        return f"{self.fresh()} = {expression}"

    def view(self):
        return f"{self.fresh()} = {self.view_of(*self.pick())}"

    def several_views(self):
        x, shape = self.pick(lambda x: x.ndim > 0)
        dim, size = self.dim_and_size(shape)
        views = self.one_of(
            f"{x}.split({size // 2 + 1}, {dim})",
            f"{x}.split([{size // 2}, {size - size // 2}], {dim})",
            f"{x}.chunk(2, {dim})",
            f"{x}.tensor_split(2, {dim})",
            f"{x}.narrow({dim}, 0, {min(size, 3)}).unbind({dim})",
            f"list({x}[:3])",
        )
        return f"{self.fresh()}, {self.fresh()} = ends({views})"

    def in_place(self):
        name, shape = self.pick_writable()
        x = name
        if self.chance(0.25):
            index, shape = self.basic_index(shape)
            x = f"{x}[{index}]"
        y, tensor = self.source(name, shape), self.source(name, shape, number=False)
        dim, size = self.dim_and_size(shape)
        index, count = self.index_tensor(size, repeats=True)
        slices = tuple(count if d == dim else n for d, n in enumerate(shape))
        return self.one_of(
            *(f"{x}.add_({y})", f"{x}.mul_({y})", f"{x}.sub_({y}, alpha=2)", f"{x}.div_(2)"),
            *(f"{x} += {y}", f"{x} *= {y}", f"{x}.copy_({tensor})", f"{x}.zero_()", f"{x}.neg_()"),
            *(f"{x}.tanh_()", f"{x}.sin_()", f"{x}.pow_(2)", f"{x}.clamp_(-0.7, 1.2)"),
            f"{x}.fill_({self.source(name, ())})",
            f"{x}.cumsum_({dim})" if self.variables[name].is_floating_point() else f"{x}.zero_()",
            f"{x}.addcmul_({tensor}, {self.source(name, shape, number=False)})",
            f"{x}.masked_fill_(mask({shape}, {self.seed()}), {self.one_of(*NUMBERS)})",
            f"{x}.index_add_({dim}, {index}, {self.source(name, slices, False)}.expand({slices}))"
            if shape
            else f"{x}.add_(1)",
        )

    def index_assignment(self):
        x, shape = self.pick_writable()
        is_basic = not shape or self.chance(0.6)
        if is_basic:
            index, selected = self.basic_index(shape)
        elif self.chance(0.5):
            index, selected = f"mask({shape}, {self.seed()})", ()
        else:
            index, count = self.index_tensor(shape[0], repeats=False)
            selected = (count, *shape[1:])
        operator = self.one_of("=", "=", "=", "+=", "*=")
        writes_to_copy = operator != "=" and not is_basic
        value = self.operand(selected) if writes_to_copy else self.source(x, selected)
        return f"{x}[{index}] {operator} {value}"

    def in_place_view(self):
        x, shape = self.pick_writable()
        dim = self.dim(shape)
        return self.one_of(
            f"{x}.transpose_(0, -1)" if len(shape) > 1 else f"{x}.unsqueeze_(-1)",
            f"{x}.unsqueeze_({dim})",
            f"{x}.squeeze_()",
        )

    def out_argument(self):
        out, shape = self.pick(lambda x: not x.requires_grad)
        x, y = (self.source(out, shape, False) + self.one_of("", ".detach()") for _ in "xy")
        call = self.one_of(f"add({x}.expand({shape}), {y}", f"mul({y}, {x}.expand({shape})")
        return f"torch.{call}, out={out})"

    def copy(self):
        x, _ = self.pick()
        expression = self.one_of(
            *(f"{x}.clone()", f"{x}.clone()", f"{x}.detach()", f"{x}.detach().clone()"),
            *(f"{x}.contiguous()", f"{x}.double()", f"{x}.float()", f"copy.deepcopy({x})"),
            f"{x}.to({x}.dtype, copy=True)",
            f"lazy({x})",
            f"{x}.detach().requires_grad_()",
        )
        return f"{self.fresh()} = {expression}"

    def flags(self):
        x, _ = self.pick()
        self.has_changed_flags = True
        return self.one_of(f"{x}.requires_grad_()", f"{x}.requires_grad_(False)", f"{x}.detach_()")

    def data(self):
        x, shape = self.pick()
        twin, _ = self.pick(lambda other: other.shape == shape)
        return self.one_of(
            f"{self.fresh()} = {x}.data",
            f"{x}.data.mul_(2)",
            f"{x}.data -= {self.source(x, shape)}",
            f"{x}.data = like({x}, {self.seed()})",
            f"{x}.data = {x}.data.clone()",
            f"{x}.data = {twin if self.variables[twin].shape == shape else x}",
        )

    def hook(self):
        x, _ = self.pick_tracked()
        key = repr(self.fresh())
        return self.one_of(
            f"{x}.retain_grad()",
            f"{x}.retain_grad()",
            f"{x}.register_hook(lambda g: g * 2)",
            f"{x}.register_hook(lambda g: g)",
            f"{x}.register_hook(lambda g: keep({key}, g))",
            f"{x}.register_hook(lambda g: keep({key}, g.detach()))",
            f"{x}.register_hook(lambda g: keep({key}, g[...]))",
            f"{x}.register_hook(lambda g: keep({key}, g.clone()))",
            f"{x}.register_hook(lambda g: keep({key}, lazy(g)))",
            f"{x}.register_hook(lambda g: keep({key}, g) or lazy(g))",
            f"{x}.register_hook(lambda g, fixed=like({x}, {self.seed()}): fixed)",
            f"{x}.register_post_accumulate_grad_hook(lambda x: keep({key}, x.grad.clone()))",
        )

    def function(self):
        x, shape = self.pick_writable()
        result = self.fresh()
        if self.has_changed_flags and self.variables[x].is_leaf:
            return f"{result} = Square.apply({x})"  # PyTorch aborts if a former leaf is made dirty
        return self.one_of(
            f"{result} = {self.one_of('Square', 'Reverse', 'Flatten')}.apply({x})",
            f"{result} = {self.one_of('Square', 'Reverse', 'Flatten')}.apply({x})",
            f"{result}, {self.fresh()} = pair({x})",
            f"AddInto.apply({x}, {self.operand(shape, number=False)})",
            f"TanhInPlace.apply({x})",
        )

    def backward(self):
        outputs, seeds = self.start_of_pass()
        options = self.pass_options()
        if self.chance(0.2):
            options += f", inputs=[{self.pick_tracked()[0]}, {self.pick_tracked()[0]}]"
        return f"torch.autograd.backward({outputs}, {seeds}{options})"

    def grad(self):
        outputs, seeds = self.start_of_pass()
        inputs = [self.pick_tracked()[0] for _ in range(self.one_of(1, 2))]
        if self.chance(0.5):
            inputs[0] = next(iter(self.variables))
        options = self.one_of(self.pass_options(), ", create_graph=True")
        options += ", allow_unused=True" if self.chance(0.7) else ""
        results = ", ".join(self.fresh() for _ in inputs)
        call = f"torch.autograd.grad({outputs}, [{', '.join(inputs)}], {seeds}{options})"
        return f"[{results}] = own({call}, {'create_graph' in options})"

    def use_of_grad(self):
        if not any(map(has_grad, self.variables.values())):
            return self.backward()
        x, shape = self.pick(has_grad)
        return self.one_of(
            f"{self.fresh()} = {x}.grad",
            f"{self.fresh()} = {x}.grad",
            f"{self.fresh()} = {x}.grad.clone()",
            f"{x}.grad = None",
            f"{x}.grad = like({x}, {self.seed()})",
            f"{x}.grad = {self.pick(lambda other: other.shape == shape)[0]}.detach().clone()",
            f"{x}.grad.zero_()",
            f"{x}.grad.mul_(0.5)",
            f"with torch.no_grad(): {x} -= 0.5 * {x}.grad",
        )

    def unrecorded(self):
        kind = self.one_of(self.view, self.view, self.in_place, self.index_assignment, self.copy)
        return f"with torch.{'inference_mode' if self.chance(0.1) else 'no_grad'}(): {kind()}"

    def deletion(self):
        return f"del {self.pick()[0]}" if len(self.variables) > 2 else self.leaf()


def has_grad(x):
    return (x.retains_grad or x.is_leaf) and x.grad is not None


def broadcasts(shape, target):
    return len(shape) <= len(target) and all(
        size in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1], strict=False)
    )
