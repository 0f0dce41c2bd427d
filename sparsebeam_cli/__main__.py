from sparsebeam_cli.cli.main import run

run()
