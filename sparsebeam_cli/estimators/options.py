"""The base of every method's `method:` section."""

from sparsebeam_cli.settings import Section


class Options(Section):
    name: str

    @property
    def couples_bins(self) -> bool:
        """Whether the method must be given all bins of a band at once."""
        return False

    @property
    def wants_phases(self) -> bool:
        """Whether the method needs `Spectra.phase_csm`."""
        return False
