# Acoular's measured airfoil in an open jet. Its files are not shipped; with them in one folder:
#   sparsebeam compare example_data.h5 -c configs/airfoil.yaml --methods cbf,power-fused-lasso \
#     --set array.positions=array_56.xml --set input.calibration=example_calib.xml \
#     --no-marks --range-db 24
input:
  exclude_channels: [1, 7]
array:
  reference: [0, 0, 0]
medium:
  sound_speed_m_s: 346.04
grid:
  kind: positions
  x_m: {start: -0.6, stop: 0, step: 0.01}
  y_m: {start: -0.3, stop: 0.3, step: 0.01}
  z_m: -0.68
spectrum:
  block_size: 128
  frequencies_hz: [4000]
method:
  name: cbf
  remove_diagonal: true
