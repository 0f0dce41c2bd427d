input:
  calibration: 10               # Pa at full scale
array:
  positions: ../arrays/spiral-64.csv
grid:                           # the plane of the machine's front
  kind: positions
  x_m: {start: -0.5, stop: 0.5, step: 0.025}
  y_m: {start: -0.35, stop: 0.35, step: 0.025}
  z_m: 1
spectrum:
  block_size: 512
  range_hz: [1000, 4000]
  bands: third-octave
regions:
  fan: {circle: {x_m: -0.25, y_m: 0.1, radius_m: 0.16}}
  gearbox: {x_m: [-0.08, 0.2], y_m: [-0.25, 0]}
  valve: {x_m: [0.22, 0.42], y_m: [0.1, 0.3]}
