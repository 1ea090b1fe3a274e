"""Python's ints have no limit, so where one would wrap, the kernel raises `OverflowError`.

`checks` follows each operation on them with a check, whose attribute `overflow` is its site and
whose second operand is the operation's result. Once the function is whole, `pruning` drops those
that cannot matter, and `totals` moves those of a sum out of its loop. Later passes see only
ordinary checks.
"""
