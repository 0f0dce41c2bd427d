# The paper's 1 degree grid. TV sees phase, and the paper refers it to the first sensor.
array: {reference: [0, 0, 0]}
grid:
  kind: broadside
  angle_deg: {start: -90, stop: 90, step: 1}
method:
  name: fused-lasso
