"""Counting substrings one length at a time, by sorting their places on the next byte."""

from tokenflow.kernels.intrinsics import prefetch
from tokenflow.kernels.jit import Array, kernel

END = 256  # stands after each chunk

_AHEAD = 16  # places fetched before they are needed
_TOTAL, _PLACES, _MET = range(3)  # rows of the scratch space


@kernel
def lengthen(
    text: Array,
    weights: Array,
    least: int,
    places: Array,
    bounds: Array,
    fixed: Array,
    longer: tuple[Array, Array, Array],
    scratch: Array,
) -> int:
    """Group `i` of `places` holds the ends of one substring. Split each group by the next byte.

    `longer` gets the places, bounds and totals of the new groups seen `least` times or more, and
    their number is returned. `fixed` marks the old groups that one same byte always follows.
    """
    new_places, new_bounds, new_totals = longer
    groups = 0
    for group in range(len(fixed)):
        kinds = 0
        for i in range(bounds[group], bounds[group + 1]):
            ahead = places[min(i + _AHEAD, len(places) - 1)]
            prefetch(text, ahead)
            prefetch(weights, ahead)
            scratch[_MET, kinds] = byte = text[places[i]]
            kinds += not scratch[_PLACES, byte]
            scratch[_PLACES, byte] += 1
            scratch[_TOTAL, byte] += weights[places[i]]
        fixed[group] = kinds == 1 and scratch[_MET, 0] != END
        for byte in scratch[_MET, :kinds]:
            size, scratch[_PLACES, byte] = scratch[_PLACES, byte], -1
            if byte != END and scratch[_TOTAL, byte] >= least:
                scratch[_PLACES, byte] = new_bounds[groups]  # where its next place goes
                new_totals[groups] = scratch[_TOTAL, byte]
                new_bounds[groups + 1] = new_bounds[groups] + size
                groups += 1
        for at in places[bounds[group] : bounds[group + 1]]:
            if scratch[_PLACES, text[at]] >= 0:
                new_places[scratch[_PLACES, text[at]]] = at + 1
                scratch[_PLACES, text[at]] += 1
        for byte in scratch[_MET, :kinds]:
            scratch[_TOTAL, byte] = scratch[_PLACES, byte] = 0
    return groups
