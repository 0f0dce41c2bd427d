def block_sources(*a): return None
