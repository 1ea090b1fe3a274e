"""A model of NVIDIA's tensor cores and copy engines, written from the PTX manual.

It runs a tile kernel's IR once that is thread code, a group at a time, with NumPy arrays across
the threads. Background work is done as late as its waits allow, and group memory starts as NaN.
The threads run in step, so what they touched is noted until a barrier or a proxy fence orders it.
"""

import itertools
from unittest import mock

import numpy as np

from wootz.compiler import manager, pipeline
from wootz.compiler.concurrency import compiling
from wootz.dtypes import BY_NAME
from wootz.ir import ops
from wootz.ir.core import Constant
from wootz.ir.mma import MatrixDescriptor
from wootz.ir.types import Pointer, Space
from wootz.launch import inspection
from wootz.native.ptx import TensorMap


def run(kernel, *arguments, capability, **launch):
    """Launch on NumPy's arrays, and give the names of the operations that ran."""
    ran = set()

    def interpret(query, translate):
        specialisation, numbers, _ = translate()
        geometry, steps = specialisation.translation.geometry, pipeline.LOWERING
        end = steps.index(pipeline.PASSES["lower_tiles_to_threads"]) + 1
        with compiling():
            function = specialisation.specialised(numbers).function
            c = manager.Compilation(function, geometry, specialisation.target)
            manager.run([*steps[:end], pipeline.PASSES["merge_group_arrays"]], c)
        counts = (total // each for total, each in zip(numbers, geometry.group_shape, strict=False))
        for position in itertools.product(*map(range, counts)):
            with np.errstate(all="ignore"):
                Group(c.group_size, position, numbers, ran).run(c.function)

    with mock.patch.object(inspection, "show", interpret):
        kernel.inspect(*arguments, arch=f"sm_{capability}", **launch)
    return ran


class Memory:
    """Bytes, of which a pointer names the one at `start`."""

    def __init__(self, raw, start, dtype):
        self.raw, self.start, self.dtype = raw, start, dtype
        self.elements = raw[start % dtype.itemsize :][: -(start % dtype.itemsize) or None]
        self.elements = self.elements[: len(self.elements) // dtype.itemsize * dtype.itemsize]
        self.elements = self.elements.view(dtype)

    def at(self, index):
        place = self.start // self.dtype.itemsize + np.asarray(index, np.int64)
        assert np.all((place >= 0) & (place < len(self.elements))), "outside its memory"
        return place

    def address(self, index):
        return self.start + np.asarray(index, np.int64) * self.dtype.itemsize

    def pieces(self, places):
        """The 16-byte pieces of the machine's memory that hold some elements."""
        return set(((self.elements.ctypes.data + places * self.dtype.itemsize) >> 4).flat)

    def swizzled(self, address, width):
        """The element that the hardware means by an address, in panels of `width` bytes."""
        return (address ^ (address >> 7 & width // 16 - 1) << 4) // self.dtype.itemsize


class Mbarrier:
    def __init__(self, count):
        self.count = self.missing = count
        self.phase = self.bytes = 0
        self.copies = []

    def advance(self):
        if not (self.missing or self.bytes):
            self.phase, self.missing = self.phase + 1, self.count


class Group:
    def __init__(self, size, position, numbers, ran):
        self.size, self.position, self.numbers, self.ran = size, position, numbers, ran
        self.thread = np.arange(size)
        self.lane, self.warp = self.thread % 32, self.thread // 32
        self.on = np.ones(size, bool)
        self.values, self.mbarriers = {}, {}
        self.copies, self.commits, self.products = [], [], []
        self.unordered, self.unfenced = set(), {space: set() for space in Space}

    def run(self, function):
        given = []
        for parameter, number in zip(function.parameters, self.numbers, strict=True):
            if isinstance(parameter.type, Pointer):
                raw = np.ctypeslib.as_array(
                    (np.ctypeslib.ctypes.c_uint8 * number.buffer.size).from_address(
                        number.buffer.address
                    )
                )
                given.append(Memory(raw, number.offset, parameter.type.element.dtype))
            else:
                given.append(np.full(self.size, number, parameter.type.dtype))
        self.parameters = given
        self.region(function.body, given)
        assert not (self.mbarriers or self.products or self.copies or any(self.commits))

    def value(self, value):
        if isinstance(value, Constant):
            return np.full(self.size, value.value or 0, value.type.dtype)
        return self.values[value]

    def region(self, region, arguments=(), on=None):
        outer, self.on = self.on, self.on if on is None else on
        self.values.update(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            self.ran.add(op.kind.name)
            method = getattr(self, "do_" + op.kind.name, self.elementwise)
            found = method(op, *map(self.value, op.operands))
            several = op.regions or len(op.results) != 1
            self.values.update(zip(op.results, (found or ()) if several else [found], strict=True))
        self.on = outer
        return list(map(self.value, region.results))

    def same(self, value):
        (only,) = set(value[self.on].tolist())
        return only

    # Thread code

    def elementwise(self, op, *operands):
        if op.kind is ops.within:
            return (operands[0] >= 0) & (operands[0] < operands[1])
        function = {ops.select: np.where, ops.convert: np.asarray}.get(op.kind, op.kind.reference)
        return function(*operands).astype(op.result.type.dtype)

    def do_if(self, op, condition):
        masks = self.on & condition, self.on & ~condition
        arms = [self.region(r, (), on) for r, on in zip(op.regions, masks, strict=True) if on.any()]
        return (
            arms[0]
            if len(arms) == 1
            else [np.where(condition, *p) for p in zip(*arms, strict=True)]
        )

    def do_for(self, op, start, stop, step, *carried):
        for counter in range(*map(self.same, (start, stop, step))):
            again, *carried = self.region(op.regions[0], [np.full_like(start, counter), *carried])
            if not self.same(again):
                break
        return carried

    def do_loop(self, op, *carried):
        on = self.on
        while on.any():
            again, *new = self.region(op.regions[0], carried, on)
            carried, on = [np.where(on, *p) for p in zip(new, carried, strict=True)], on & again
        return carried

    def do_assume(self, op, value):
        pass

    def do_simd_barrier(self, op):
        pass

    def do_barrier(self, op):
        assert self.on.all()
        self.unordered.clear()

    def do_proxy_fence(self, op):
        assert self.on.all()
        self.unfenced[Space.DEVICE if op.attributes.get("device") else Space.GROUP].clear()

    def do_thread_index(self, op, size):
        return self.thread.astype(size.dtype)

    def do_group_index(self, op, count):
        return np.full_like(count, self.position[op.attributes["axis"]])

    def do_allocate(self, op):
        return Memory(np.full(op.attributes["count"], 255, np.uint8), 0, np.dtype(np.uint8))

    def do_alias(self, op, memory):
        start = memory.start + op.attributes["offset"]
        return Memory(memory.raw, start, op.result.type.element.dtype)

    def do_address(self, op, memory):
        return np.full(self.size, memory.raw.ctypes.data + memory.start)

    def places(self, op, memory, index):
        address = memory.raw.ctypes.data + memory.address(index[self.on])
        assert not np.any(address % (op.attributes.get("align", 1) * memory.dtype.itemsize))
        places, space = memory.at(index[self.on]), op.operands[0].type.space
        if op.kind is ops.store:
            self.unordered |= memory.pieces(places)
        if op.kind is ops.store or space is Space.GROUP:
            self.unfenced[space] |= memory.pieces(places)
        return places

    def do_load(self, op, memory, index):
        found = np.zeros(self.size, memory.dtype)
        found[self.on] = memory.elements[self.places(op, memory, index)]
        return found

    def do_store(self, op, memory, index, value):
        memory.elements[self.places(op, memory, index)] = value[self.on]

    def do_simd_shuffle(self, op, value, lane):
        return value[32 * self.warp + lane]

    # Tensor cores. A lane has row `lane // 4` of an 8x8 matrix, and two neighbouring columns.

    def do_pair(self, op, low, high):
        return np.stack([low, high], 1).view(np.uint32)[:, 0]

    def quarter(self, op, register):
        halves = np.ascontiguousarray(register).view(BY_NAME[op.attributes["element"]].dtype)
        return halves.reshape(-1, 8, 8).astype(np.float32)

    def left_block(self, op, registers):
        a, b, c, d = (self.quarter(op, register) for register in registers)
        return np.block([[a, c], [b, d]])

    def to_lanes(self, rows):
        """Each warp's 16 rows of a result, as registers."""
        down, along = self.lane // 4, self.lane % 4 * 2
        corners = itertools.product(range(0, rows.shape[2], 8), (0, 8), (0, 1))
        return [rows[self.warp, down + i, j + along + n] for j, i, n in corners]

    def do_ldmatrix(self, op, memory, index):
        assert self.on.all() and not np.any(memory.address(index) % 16)
        self.unfenced[Space.GROUP] |= memory.pieces(memory.at(index))
        rows = memory.elements[memory.at(index[:, None] + np.arange(8))].reshape(-1, 4, 8, 8)
        rows = rows.mT if op.attributes["transposed"] else rows
        return [np.ascontiguousarray(rows[:, n]).view(np.uint32).ravel() for n in range(4)]

    def do_warp_mma(self, op, *operands):
        assert self.on.all()
        right = np.concat([self.quarter(op, register) for register in operands[4:6]], 2)
        found = self.to_lanes(self.left_block(op, operands[:4]) @ right.mT)
        return [total + more for total, more in zip(operands[6:], found, strict=True)]

    def described(self, matrix, memory, index, rows, step):
        """For each warp, `rows` by 16 elements, at the places that the manual's tables give."""
        width, panel, transposed, steps = matrix
        start = (memory.address(index)[::32] + steps[step])[:, None, None]
        row, k = np.ogrid[:rows, :16]
        if transposed:
            address = row * 2 // width * panel + row * 2 % width + k * width
        else:
            address = row * width + k * 2
        return memory.elements[memory.swizzled(start + address, width)].astype(np.float32)

    def do_warpgroup_mma(self, op, memory, index, *rest):
        assert self.on.all() and self.size % 128 == 0
        count, right = len(op.results), MatrixDescriptor(*op.attributes["right"])
        results = [np.full(self.size, np.nan, np.float32) for _ in range(count)]

        def finish():
            total = 0
            for step in range(len(right.steps)):
                if left := op.attributes["left"]:
                    whole = self.described(left, *rest[:2], 64, step).reshape(-1, 4, 16, 16)
                    a = whole[np.arange(len(whole)), np.arange(len(whole)) % 4]
                else:
                    a = self.left_block(op, rest[4 * step : 4 * step + 4])
                total = total + a @ self.described(right, memory, index, 2 * count, step).mT
            for result, old, more in zip(results, rest[-count:], self.to_lanes(total), strict=True):
                result[:] = old + more

        self.products.append(finish)
        return results

    def do_warpgroup_wait(self, op, *totals):
        while len(self.products) > op.attributes["pending"]:
            self.products.pop(0)()
        return totals

    # Copies

    def do_async_copy(self, op, target, place, source, index, size):
        on, count = self.on, 16 // target.dtype.itemsize
        assert not np.any((source.raw.ctypes.data + source.address(index[on])) % 16)
        assert not np.any(target.address(place[on]) % 16)
        wanted = np.arange(count) * target.dtype.itemsize < size[on, None]
        data = np.zeros(wanted.shape, target.dtype)
        data[wanted] = self.fetched(source, (index[on, None] + np.arange(count))[wanted])
        self.copies.append(
            self.started(target, target.at(place[on, None] + np.arange(count)), data)
        )

    def fetched(self, source, index):
        places = source.at(index)
        if self.unordered:
            assert self.unordered.isdisjoint(source.pieces(places)), "a barrier is missing"
        return source.elements[places]

    def started(self, target, places, data):
        """The old contents are lost at once, and the new ones arrive when the result is called."""
        target.elements[places] = np.full(1, -1, np.int64).view(target.dtype)[0]
        return lambda: target.elements.__setitem__(places, data)

    def do_async_commit(self, op):
        self.commits.append(self.copies)
        self.copies = []

    def do_async_wait(self, op):
        while len(self.commits) > op.attributes["pending"]:
            for arrive in self.commits.pop(0):
                arrive()

    def do_bulk_copy(self, op, target, place, mbarriers, slot, *position):
        assert self.on.sum() == 32
        pointer, itemsize, sizes, strides, (columns, rows) = TensorMap(*op.attributes["map"])
        source = self.parameters[pointer]
        sizes, strides = ([self.numbers[n] for n in ns] for ns in (sizes, strides))
        assert min(*sizes, *strides) > 0 and not any(stride * itemsize % 16 for stride in strides)
        row, column = np.indices((rows, columns))
        index, inside = 0, True
        for n, (start, stride) in enumerate(
            zip(map(self.same, position), [1, *strides], strict=True)
        ):
            at = start + (column, row, 0 * row)[min(n, 2)]
            index, inside = (
                index + at * stride,
                inside & (at >= 0) & (at < [*sizes, 2**30][min(n, len(sizes))]),
            )
        data = np.zeros(index.shape, target.dtype)
        data[inside] = self.fetched(source, index[inside])
        start, width = target.address(self.same(place)), columns * itemsize
        assert start % max(8 * width, 128) == 0
        places = target.swizzled(start + row * width + column * itemsize, width)
        for space, memory, used in (
            (Space.DEVICE, source, source.at(index[inside])),
            (Space.GROUP, target, places),
        ):
            if unfenced := self.unfenced[space]:
                assert unfenced.isdisjoint(memory.pieces(used)), "a proxy fence is missing"
        self.mbarrier(mbarriers, slot).copies.append(
            (data.nbytes, self.started(target, places, data))
        )

    def mbarrier(self, mbarriers, slot):
        return self.mbarriers[int(mbarriers.address(self.same(slot)))]

    def do_mbarrier_init(self, op, mbarriers, slot):
        self.mbarriers[int(mbarriers.address(self.same(slot)))] = Mbarrier(op.attributes["count"])

    def do_mbarrier_arrive(self, op, mbarriers, slot):
        mbarrier = self.mbarrier(mbarriers, slot)
        mbarrier.missing -= self.on.sum() // 32
        mbarrier.bytes += op.attributes["bytes"]
        assert mbarrier.missing >= 0
        mbarrier.advance()

    def do_mbarrier_wait(self, op, mbarriers, slot, parity):
        mbarrier = self.mbarrier(mbarriers, slot)
        while mbarrier.copies and mbarrier.phase % 2 == self.same(parity):
            size, arrive = mbarrier.copies.pop()
            arrive()
            mbarrier.bytes -= size
            mbarrier.advance()
        assert mbarrier.phase % 2 != self.same(parity), "it would wait for ever"

    def do_mbarrier_invalidate(self, op, mbarriers, slot):
        assert not self.mbarriers.pop(int(mbarriers.address(self.same(slot)))).copies
