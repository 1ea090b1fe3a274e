import collections

import pytest

from wootz.compiler import driver
from wootz.launch import parameters, specialise


@pytest.fixture
def work(monkeypatch):
    """Counts launches that go the `general` way, `translations`, and `builds` of variants."""
    counts = collections.Counter()

    def count(label, owner, name):
        original = getattr(owner, name)

        def counted(*arguments, **keywords):
            counts[label] += 1
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    count("general", parameters.Parameters, "bind")
    count("translations", specialise, "translate_kernel")
    count("builds", driver, "build")
    return counts
