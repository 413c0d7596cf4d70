"""Functions of a 3 by 4 matrix that strain forward mode. Each takes the library as `torch`."""


def rows_in_a_loop(torch, x):
    out = torch.zeros(3, 4, dtype=x.dtype)
    out[0] = x[0]
    for i in (1, 2):
        out[i] = out[i - 1].clone().sin() * x[i]
        out[i] += x[0]
    return out


def view_older_than_the_tangent(torch, x):
    out = torch.ones(4, 3, dtype=x.dtype).T
    column = out[:, 1]
    out[1:] = x[:2].exp()
    return column * x[:, 0]


def constants_overwrite_tangents(torch, x):
    y = x.exp() + 1
    y[0] = 2.0
    y[1, 1].zero_()
    y[2, :2].copy_(torch.ones(2))
    return y * y


def copies_keep_their_own_tangents(torch, x):
    y = x * x
    shifted, copy = y + 1, y.clone()
    shifted[0] *= 3
    y[1] = 0
    return shifted * copy + y


def overlapping_write(torch, x):
    y = x * x
    y[1:] = y[:-1].clone()
    y[0] = y[2]
    return y


def target_is_an_operand(torch, x):
    y = x.clone()
    y.mul_(x).sin_()
    y[0].mul_(x[1])
    return y


def layout_changes_in_place(torch, x):
    y = x[:, :3] * x[:, 1:]
    row = y[0]
    y.t_().unsqueeze_(0)
    return y[0] * row


def views_of_views(torch, x):
    y = (x * x).T[1::2].unfold(1, 2, 1)
    return y.expand(2, 2, 2, 2).sin().sum(0) + x.diagonal()[:2] + x.as_strided((2, 2), (1, 1), 3)


def write_to_a_folded_product(torch, x):
    y = x.expand(2, 3, 4) @ x.T
    y[0, 1] *= 2
    return y


def masks_and_indices(torch, x):
    y = x * x
    y[x > 0] = 1.0
    y[[0, 2], [1, 3]] = x[1, :2].exp()
    return y.index_add(0, torch.tensor([1, 1]), x[:2] ** 3)


def other_dtypes(torch, x):
    counts = torch.zeros(3, 4, dtype=torch.int64)
    counts.copy_(x * 3)
    return (x * counts).square() + x[0, 0] * torch.ones(4, dtype=x.dtype) * x.detach()


def batch_statistics(torch, x):
    return torch.nn.functional.batch_norm(x, None, None, x[0], x[1], training=True)


def recurrent_cells(torch, x):
    torch.manual_seed(0)
    lstm, gru = torch.nn.LSTMCell(4, 2).double(), torch.nn.GRUCell(4, 2).double()
    return gru(x, lstm(x)[0])


def seeded_dropout(torch, x):
    torch.manual_seed(0)
    return torch.nn.functional.dropout(x * x, 0.5)


def attention(torch, x):
    return torch.nn.functional.scaled_dot_product_attention(x, x, x * x, is_causal=True)


PROGRAMS = [x for x in list(globals().values()) if callable(x)]
