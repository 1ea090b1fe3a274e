"""A function says what each of its parameters is."""

import numpy as np
import pytest

import wootz as wz
from wootz.errors import InternalError
from wootz.ir.core import Role, Value, literal
from wootz.ir.parser import parse_function
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify

TEXT = """\
function 'f' (grid %g: int64, %z: ptr<device, float32>, %n: int64, range %begin: int64)
  array %z (%n, 1:int64) parts 2
{
}
"""


def test_it_parses_back():
    parsed = parse_function(TEXT)
    verify(parsed)
    assert function_text(parsed) == TEXT


def test_new_parameters_stand_in_the_order_of_their_roles():
    function = parse_function(TEXT)
    for role in (Role.STATUS, Role.CHUNK, Role.HIDDEN, Role.GRID):
        function.add_parameters(role, [Value(wz.int64, role.name.lower())])
    verify(function)
    names = [parameter.name for parameter in function.parameters]
    assert names == ["g", "grid", "z", "n", "hidden", "status", "begin", "chunk"]


def test_a_replaced_parameter_keeps_its_role_and_its_axis():
    function = parse_function(TEXT)
    function.replace_parameters({p: Value(p.type, p.name.upper()) for p in function.parameters})
    verify(function)
    assert function_text(function).lower() == TEXT


def test_the_verifier_holds_it_to_the_parameters():
    with pytest.raises(InternalError, match="order of their roles"):
        verify(parse_function(TEXT.replace("grid", "status")))
    function = parse_function(TEXT)
    del function.parameters[2]
    with pytest.raises(InternalError, match="not a parameter"):
        verify(function)


def test_names_do_not_decide_what_a_parameter_is():
    @wz.kernel
    def confusing(grid0, activation, status):
        grid0[wz.index(), 0] = activation * status

    z = np.zeros((4, 6), np.complex64)[:, ::2]
    function = parse_function(confusing.inspect(z, 3, 0.5, grid=4, target="ir"))
    grid, pointer, rows, columns, down, along, number, weak, product = function.parameters
    assert function.having(Role.GRID) == [grid]
    assert function.having(Role.PYTHON_FLOAT) == [weak]
    assert function.having(Role.HOISTED) == [product]
    assert function.signature.role_of(number) is Role.ARGUMENT
    assert function.signature.arrays == {pointer: ([(rows, down), (columns, along)], 2)}

    function = parse_function(confusing.inspect(z.copy(), 3, 0.5, grid=4, target="ir"))
    (array,) = function.signature.arrays.values()
    assert [literal(stride) for _, stride in array.axes] == [None, 1]
