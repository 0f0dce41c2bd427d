import numpy as np
def groups_of(places, csm):
    return list(np.arange(len(csm))[:, None])
