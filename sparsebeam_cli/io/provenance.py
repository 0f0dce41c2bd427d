"""The software that a result was made with."""

import platform
from functools import cache
from importlib import metadata

from sparsebeam_cli.version import __version__

_PACKAGES = ("numpy", "scipy", "numba", "osqp", "h5py", "soundfile")


@cache
def software_versions() -> dict[str, str]:
    """All that can change a result's last bits, the BLAS kernel included."""
    from threadpoolctl import threadpool_info

    kernels = {
        str(library.get("architecture", library["internal_api"]))
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return {
        "sparsebeam": __version__,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _PACKAGES},
        "blas_kernel": ", ".join(sorted(kernels)),
    }
