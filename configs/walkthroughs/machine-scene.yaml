# Simulated: a compressor 1 m in front of a 64-microphone spiral.
seed: 1
array:
  positions: ../arrays/spiral-64.csv
sources:
  - {x_m: -0.23, y_m: 0.11, z_m: 1, level_db: 74, band_hz: [950, 2100]}    # the fan
  - {x_m: 0.04, y_m: -0.13, z_m: 1, level_db: 69, frequency_hz: 2480}      # the gearbox's whine
  - {x_m: 0.31, y_m: 0.19, z_m: 1, level_db: 62, band_hz: [2900, 4300]}    # a leaking valve
snr_db: 20
recording: {sample_rate_hz: 16000, duration_s: 2, format: pcm24, full_scale_pa: 10}
