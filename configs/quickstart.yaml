# Three noise sources 1 m from a 24-microphone spiral; quickstart-scene.yaml has their truth.
input:
  calibration: 1.0              # Pa at full scale
array:
  positions: arrays/spiral-24.csv
grid:
  kind: positions
  x_m: {start: -0.5, stop: 0.5, step: 0.025}
  y_m: {start: -0.5, stop: 0.5, step: 0.025}
  z_m: 1
spectrum:
  block_size: 128
  frequencies_hz: [2000]
  bands: third-octave
method:
  name: ibf
