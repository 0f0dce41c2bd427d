# Antoni, Le Magueresse and Leclere, Sec. 4: four incoherent monopoles whose strengths are
# 0, -6, -14 and -20 dB. The levels are those at the array's centre, so they include the distance.
seed: 0
array:
  positions: line-20.csv
sources:
  - {x_m: -0.1, y_m: 0, z_m: 0.1, level_db: 77}
  - {x_m: 0, y_m: 0, z_m: 0.1, level_db: 74}
  - {x_m: 0.1, y_m: 0, z_m: 0.1, level_db: 63}
  - {x_m: 0.2, y_m: 0, z_m: 0.1, level_db: 53}
snr_db: 20
spectra:
  frequencies_hz: {start: 100, stop: 20000, step: 10}
  snapshots: 100
