from tokenflow.cli.main import program

program()
