"""The base of every method's `method:` section."""

from sparsebeam_cli.settings import Section


class Options(Section):
    name: str

    @property
    def couples_bins(self) -> bool:
        """Whether the method must be given all bins at once, or all those of a band."""
        return False

    @property
    def couples_bands(self) -> bool:
        """Whether it must be given the bins of a band at once, and others one by one or not."""
        return self.couples_bins

    @property
    def wants_phases(self) -> bool:
        """Whether the method needs `Spectra.phase_csm`."""
        return False

    @property
    def wants_onsets(self) -> bool:
        """Whether it uses `Spectra.onsets`."""
        return False
