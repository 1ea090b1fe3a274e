"""A quick sample of what `differential.py` tries, and proof that it can find something."""

import collections

import pytest
from programs.derivatives import differential, duals, generator, oracle

import wootz as wz

HEAD = f"{generator.HELPERS}\ndef program(x, y, z, w, total, board, p, n):\n"


@pytest.mark.parametrize(
    "seed", [seed for seed in range(10) if generator.MODES[seed % 6] != "grad"]
)
def test_a_random_kernel_has_the_derivatives_that_dual_numbers_give(device, seed):
    program = generator.program(seed)
    assert differential.outcome(program, seed, device) == "right", program.source


@pytest.mark.parametrize("seed", [5, 11, 17])
def test_so_has_a_random_host_function(seed):
    program = generator.program(seed)
    assert program.mode == "grad"
    assert differential.outcome(program, seed, wz.device("cpu")) == "right", program.source


def test_a_wrong_gradient_is_reported_in_its_smallest_form(monkeypatch):
    lines = ["i = wz.index()", "y[i, 0] = bump(p)", "x[i, 0] = backwards(x[i, 1])"]
    program = generator.Program(HEAD + "\n".join(generator.indented(lines)), "jvp", 2, 4, False)
    monkeypatch.setattr(generator, "program", lambda seed: program)
    monkeypatch.setattr(generator, "backwards", wz.stop_gradient)
    (report,) = differential.search([0], wz.device("cpu"), collections.Counter())
    assert "wrong shadow" in report and lines[2] in report and "bump" not in report


def test_the_oracle_sums_a_gradient_over_the_threads_and_sees_a_race():
    source = """
def program(x, shift):
    def f(v):
        return v * wz.group.sum(v * v)

    x[wz.index() - shift] = wz.grad(f)(x[wz.index()])
"""
    machine = oracle.Machine(source, {}, 2)
    x = oracle.Array(machine, cells := oracle.cells([1.0, 2.0]))
    machine.launch(1, x, 0)
    assert [cell.value for cell in cells] == [5 + 2 * 1 * 3, 5 + 2 * 2 * 3]
    with pytest.raises(duals.Meaningless):
        machine.launch(1, x, 1)
