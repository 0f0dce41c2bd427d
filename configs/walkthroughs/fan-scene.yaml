# Simulated: a fan of 0.3 m radius, 1 m in front of a 64-microphone spiral. Its speed wanders.
seed: 1
array:
  positions: ../arrays/spiral-64.csv
motion:
  rotation: {centre_m: [0, 0, 1], axis: [0, 0, 1]}
tacho: {rpm: [1300, 1360, 1250]}       # the last channel
sources:                               # where they are at the tacho's pulse
  - {x_m: 0.3, y_m: 0, z_m: 1, level_db: 70, band_hz: [3600, 4400]}          # a nicked blade tip
  - {x_m: -0.1, y_m: 0.16, z_m: 1, level_db: 62, frequency_hz: 3900}         # a hole that whistles
  - {x_m: -0.3, y_m: -0.28, z_m: 1, level_db: 66, band_hz: [3600, 4400], moves: false}  # the motor
snr_db: 20
recording: {sample_rate_hz: 16000, duration_s: 1, format: pcm24, full_scale_pa: 10}
