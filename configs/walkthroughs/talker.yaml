input:
  calibration: 1                # Pa at full scale
array:
  positions: ring-8.csv
grid:
  kind: directions
  azimuth_deg: {start: 0, stop: 358, step: 2}
spectrum:
  block_size: 256
  range_hz: [250, 3500]
  bands: total
  frame_s: 0.5
method:
  name: bbf
