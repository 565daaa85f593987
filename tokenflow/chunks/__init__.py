"""From text to chunks: the pieces that are counted, and that no token crosses."""
