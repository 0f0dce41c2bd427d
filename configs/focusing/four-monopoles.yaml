grid:
  kind: positions
  x_m: {start: -1, stop: 1, step: 0.01}
  y_m: 0
  z_m: 0.1
method:
  name: bbf
