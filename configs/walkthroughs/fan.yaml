input:
  calibration: 10               # Pa at full scale
  tacho: {channel: 64}
array:
  positions: ../arrays/spiral-64.csv
motion:                         # without rpm, the speed is the tacho's
  rotation: {centre_m: [0, 0, 1], axis: [0, 0, 1]}
grid:                           # the rotor as it stands at the tacho's pulse
  x_m: {start: -0.4, stop: 0.4, step: 0.02}
  y_m: {start: -0.4, stop: 0.4, step: 0.02}
  z_m: 1
spectrum:
  block_size: 512
  frequencies_hz: [4000]
  bands: third-octave
regions:
  blade 1: {polygon: {x_m: [0.05, 0.34, 0.34], y_m: [0, -0.12, 0.12]}}
  blade 2: {polygon: {x_m: [-0.025, -0.066, -0.274], y_m: [0.043, 0.354, 0.234]}}
