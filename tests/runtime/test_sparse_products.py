"""The little of sparse tensors that libraries interpolate with."""

import pytest

import varlib
from varlib._compat import sparse

INDICES = [[0, 1, 1, 0], [2, 0, 0, 1]]


def test_products_and_their_gradients_are_those_of_the_dense_matrix(monkeypatch):
    monkeypatch.setattr(sparse, "_PRODUCTS_AT_ONCE", 6)
    values = varlib.tensor([1.0, 2, 3, 4], requires_grad=True)
    other = varlib.arange(6.0).view(3, 2).requires_grad_()
    matrix = varlib.sparse_coo_tensor(INDICES, values)
    assert matrix.to_dense().tolist() == [[0, 4, 1], [5, 0, 0]]
    results = [
        [x.tolist() for x in (y, *varlib.autograd.grad(y.square().sum(), [values, other]))]
        for y in (varlib.dsmm(matrix, other), matrix.to_dense() @ other)
    ]
    assert results[0] == results[1]
    assert (matrix.mT @ varlib.ones(2)).tolist() == [5, 4, 1]


def test_the_older_types():
    matrix = varlib.sparse.DoubleTensor(INDICES, [1, 2, 3, 4], (3, 3))
    assert isinstance(matrix, varlib.sparse.DoubleTensor) and matrix.shape == (3, 3)
    assert not isinstance(matrix, varlib.sparse.FloatTensor | varlib.Tensor)


def test_bad_input_and_other_ops_raise():
    for arguments in [(INDICES, [1.0]), (INDICES, [1] * 4, (2, 2)), ([[-1]], [1], (2,))]:
        with pytest.raises(RuntimeError, match="sparse_coo_tensor"):
            varlib.sparse_coo_tensor(*arguments)
    matrix = varlib.sparse_coo_tensor(INDICES, [1.0] * 4)
    with pytest.raises(RuntimeError, match="cannot multiply"):
        matrix @ varlib.ones(2, 2)
    with pytest.raises(TypeError):
        varlib.sin(matrix)
