# Simulated, in a free field: noise in the band of speech stands for two voices.
seed: 1
array:
  positions: ring-8.csv
sources:
  # One talker walks past the array, with a pause.
  - {azimuth_deg: 335, level_db: 60, band_hz: [300, 3400], active_s: [0, 0.5]}
  - {azimuth_deg: 347, level_db: 60, band_hz: [300, 3400], active_s: [0.5, 1]}
  - {azimuth_deg: 11, level_db: 60, band_hz: [300, 3400], active_s: [1.5, 2]}
  - {azimuth_deg: 23, level_db: 60, band_hz: [300, 3400], active_s: [2, 2.5]}
  # Another joins in.
  - {azimuth_deg: 125, level_db: 55, band_hz: [300, 3400], active_s: [2, 3]}
noise_db: 35
recording: {sample_rate_hz: 16000, duration_s: 3, format: pcm16, full_scale_pa: 1}
