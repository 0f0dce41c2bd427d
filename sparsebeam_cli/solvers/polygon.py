from sparsebeam_cli.solvers.working_set import solve as solve_polygons
