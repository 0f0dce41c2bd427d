# Figs. 10, 11 and 12, simulated: the measured fan is not public.
# An rms of 0.2887 Pa, 1 / sqrt(12), is an amplitude of 1 on the paper's unit-norm columns.
seed: 0
array: {positions: line-12.csv, reference: [0, 0, 0]}
sources:
  - {angle_deg: {start: -15, stop: 0, step: 1}, rms_pa: 0.2887, signal: tone, coherent: false}
snr_db: 20
spectra: {frequencies_hz: [200, 2000], snapshots: 1}
