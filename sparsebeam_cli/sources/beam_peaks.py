def beam_sources(*a, **k): return [], 0.0
