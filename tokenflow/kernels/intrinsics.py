"""Machine operations that Numba lacks, as portable LLVM: it picks each CPU's instructions.

Positions count an array's items. Under NUMBA_BOUNDSCHECK every access here is checked too.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I1, _I8, _I32, _I64, _I128 = map(ir.IntType, (1, 8, 32, 64, 128))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    """A pointer to the `width` bytes that start at `array[index]`."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck and width:
        size = builder.mul(fields.nitems, fields.itemsize)
        first = builder.mul(index, fields.itemsize)
        for byte in (first, builder.add(first, _I64(width - 1))):
            cgutils.do_boundscheck(context, builder, byte, size)
    return builder.bitcast(builder.gep(fields.data, [index]), _I8.as_pointer())


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _splat(builder: Any, byte: Any) -> Any:
    vector = ir.VectorType(_I8, 64)
    first = builder.insert_element(vector(ir.Undefined), byte, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, 64)(None))


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes at `array[index]`, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(builder, _address(context, builder, array, args[0], args[1], 8), _I64)

    return types.uint64(array, types.int64), generate


@intrinsic
def copy_32_bytes(typing: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """One vector move. Copying too much and moving on by less beats a loop of unknown length."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 32)
        value = _load(builder, _address(context, builder, source, args[2], args[3], 32), vector)
        address = _address(context, builder, target, args[0], args[1], 32)
        builder.store(value, builder.bitcast(address, vector.as_pointer()), align=1)

    return types.void(target, types.int64, source, types.int64), generate


@intrinsic
def copy_items(typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """memmove, between arrays of one item size."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if context.enable_boundscheck:
            with builder.if_then(builder.icmp_signed("!=", args[4], _I64(0))):
                for kind, array, first in ((target, *args[:2]), (source, *args[2:4])):
                    last = builder.add(first, builder.sub(args[4], _I64(1)))
                    for index in (first, last):
                        _address(context, builder, kind, array, index, 1)
        destination = _address(context, builder, target, args[0], args[1], 0)
        origin = _address(context, builder, source, args[2], args[3], 0)
        cgutils.raw_memmove(builder, destination, origin, args[4], target.dtype.bitwidth // 8)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic
def bytes_between(typing: Any, text: Any, start: Any, low: Any, high: Any) -> Any:
    """A mask whose bit `i` says that `low <= text[start + i] <= high`, for 64 bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, text, args[0], args[1], 64)
        block = _load(builder, address, ir.VectorType(_I8, 64))
        above_low = builder.sub(block, _splat(builder, args[2]))
        span = _splat(builder, builder.sub(args[3], args[2]))
        return builder.bitcast(builder.icmp_unsigned("<=", above_low, span), _I64)

    return types.uint64(text, types.int64, types.uint8, types.uint8), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching the item's cache line. Harmless at any index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], 0)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.int64), generate


@intrinsic
def folded_multiply(typing: Any, left: Any, right: Any) -> Any:
    """The two halves of a 128-bit product, xored: a whole hash round in one multiplication."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*(builder.zext(arg, _I128) for arg in args))
        high = builder.lshr(product, _I128(64))
        return builder.trunc(builder.xor(product, high), _I64)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The place of the lowest set bit; 64 if there is none."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], _I1(0))


@intrinsic
def bit_length(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(args[0], _I1(0)))

    return types.int64(types.uint64), generate


@intrinsic
def bit_count(typing: Any, mask: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])
