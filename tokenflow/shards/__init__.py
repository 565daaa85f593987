"""Token shards: their formats, and how they are written, rearranged, published and read.

Encoding leaves *pieces* in the work folder. Mixing, shuffling and packing each turn one stream
of pieces into another. The last stream is cut into shards, and the manifest publishes them.
"""
