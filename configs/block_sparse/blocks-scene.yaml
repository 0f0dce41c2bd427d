# Figs. 4a and 6: two extended sources, each in phase.
# An rms of 0.2236 Pa, 1 / sqrt(20), is an amplitude of 1 on the paper's unit-norm columns.
seed: 0
array: {positions: line-20.csv, reference: [0, 0, 0]}
sources:
  - {angle_deg: {start: -30, stop: -20, step: 1}, rms_pa: 0.1118, signal: tone}
  - {angle_deg: {start: 0, stop: 20, step: 1}, rms_pa: 0.2236, signal: tone}
snr_db: 20
spectra: {frequencies_hz: [1715], snapshots: 1}
