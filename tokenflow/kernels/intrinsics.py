"""Machine operations that Numba lacks, as portable LLVM: it picks each CPU's instructions.

Positions count an array's items. Under NUMBA_BOUNDSCHECK every access here is checked too.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I1, _I8, _I32, _I64, _I128 = map(ir.IntType, (1, 8, 32, 64, 128))
_TWO_WORDS = ir.VectorType(_I64, 2)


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


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _splat(builder: Any, item: Any, count: int = 64) -> Any:
    vector = ir.VectorType(item.type, count)
    first = builder.insert_element(vector(ir.Undefined), item, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))


@intrinsic(prefer_literal=True)
def scratch(typing: Any, size: Any, item: Any) -> Any:
    """An unset array of a constant size on the stack. It lasts until the calling kernel returns.

    A thread's whole stack may be 32 KB, so a kernel and those it calls take half of that at most.
    """
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(item.instance_type, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element, count = context.get_data_type(kind.dtype), _I64(size.literal_value)
        with builder.goto_entry_block():
            data = builder.alloca(element, count)
        data.align = 64
        array, width = context.make_array(kind)(context, builder), context.get_abi_sizeof(element)
        layout = {"shape": [count], "strides": [_I64(width)], "itemsize": width}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(size, item), generate


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes at `array[index]`, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(builder, _address(context, builder, array, args[0], args[1], 8), _I64)

    return types.uint64(array, types.int64), generate


def _vector_move(width: int) -> Any:
    @intrinsic
    def copy(typing: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            origin = _address(context, builder, source, args[2], args[3], width)
            value = _load(builder, origin, ir.VectorType(_I8, width))
            _store(builder, _address(context, builder, target, args[0], args[1], width), value)

        return types.void(target, types.int64, source, types.int64), generate

    return copy


# Copying too much and moving on by less beats a loop of unknown length.
copy_16_bytes, copy_32_bytes = _vector_move(16), _vector_move(32)


@intrinsic
def mask_16_bytes(
    typing: Any, target: Any, to: Any, source: Any, start: Any, masks: Any, at: Any
) -> Any:
    """Like `copy_16_bytes`, keeping only the bits that are set in the 16 at `masks[at]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _load(builder, _address(context, builder, source, args[2], args[3], 16), _TWO_WORDS)
        mask = _load(builder, _address(context, builder, masks, args[4], args[5], 16), _TWO_WORDS)
        address = _address(context, builder, target, args[0], args[1], 16)
        _store(builder, address, builder.and_(value, mask))

    return types.void(target, types.int64, source, types.int64, masks, types.int64), generate


@intrinsic
def same_16_bytes(typing: Any, left: Any, at: Any, right: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = _load(builder, _address(context, builder, left, args[0], args[1], 16), _TWO_WORDS)
        other = _load(builder, _address(context, builder, right, args[2], args[3], 16), _TWO_WORDS)
        differences = builder.bitcast(builder.icmp_unsigned("!=", one, other), ir.IntType(2))
        return builder.icmp_unsigned("==", differences, differences.type(0))

    return types.boolean(left, types.int64, right, types.int64), generate


@intrinsic
def add_to_8_bytes(typing: Any, target: Any, to: Any, source: Any, start: Any, base: Any) -> Any:
    """`target[to : to + 8] = base + source[start : start + 8]`, from uint8 to int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        origin = _address(context, builder, source, args[2], args[3], 8)
        words = builder.zext(_load(builder, origin, ir.VectorType(_I8, 8)), ir.VectorType(_I64, 8))
        address = _address(context, builder, target, args[0], args[1], 64)
        _store(builder, address, builder.add(words, _splat(builder, args[4], 8)))

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic
def least_of_32(typing: Any, array: Any, start: Any) -> Any:
    """The least of the 32 uint32 from `array[start]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], 128)
        values = _load(builder, address, ir.VectorType(_I32, 32))
        kind, name = ir.FunctionType(_I32, [values.type]), "llvm.vector.reduce.umin.v32i32"
        least = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [values])
        return builder.zext(least, _I64)

    return types.int64(array, types.int64), generate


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
