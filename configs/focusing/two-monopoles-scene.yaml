# Antoni, Le Magueresse and Leclere, Sec. 3: two incoherent monopoles, 14 dB apart.
seed: 0
array:
  positions: line-20.csv
sources:
  - {x_m: -0.05, y_m: 0, z_m: 0.5, level_db: 80}
  - {x_m: 0.1, y_m: 0, z_m: 0.5, level_db: 66}
snr_db: 20
spectra: {frequencies_hz: [100, 10000], snapshots: 100}
