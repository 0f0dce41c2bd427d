# Simulated: 32 hydrophones 2 m apart, one snapshot at each frequency. Levels are those of each bin.
seed: 1
array:
  positions: line-32.csv
medium: {fluid: water, sound_speed_m_s: 1500}
sources:
  - {angle_deg: 30.3, level_db: 100, signal: tone}                                # a ship
  - {angle_deg: 34.1, level_db: 95, signal: tone, coherent_with: 0, phase_deg: 20}  # its echo
  - {angle_deg: -20.4, level_db: 82, signal: tone}                                # a quiet boat
noise_db: 76
spectra:
  frequencies_hz: {start: 200, stop: 350, step: 10}
  snapshots: 1
