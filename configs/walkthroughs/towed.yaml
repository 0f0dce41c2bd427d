array:
  positions: line-32.csv
medium: {fluid: water, sound_speed_m_s: 1500}
grid:
  kind: broadside
  angle_deg: {start: -90, stop: 90, step: 0.5}
spectrum:
  bands: total
method:
  name: bbf
