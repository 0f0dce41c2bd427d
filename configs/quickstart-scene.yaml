# The scene of sample_data/quickstart.wav:
#   sparsebeam simulate configs/quickstart-scene.yaml -o sample_data/quickstart.wav
seed: 1
array:
  positions: arrays/spiral-24.csv
sources:                        # levels are those at the array's centroid
  - {x_m: -0.21, y_m: 0.12, z_m: 1, level_db: 70, band_hz: [1900, 2100]}
  - {x_m: -0.06, y_m: 0.17, z_m: 1, level_db: 64, band_hz: [1900, 2100]}
  - {x_m: 0.23, y_m: -0.18, z_m: 1, level_db: 58, band_hz: [1900, 2100]}
snr_db: 15
recording: {sample_rate_hz: 8000, duration_s: 0.5, format: pcm16, full_scale_pa: 1}
