"""The likelihood applied to an array, a grid and a band. The maps and the table both use it."""
