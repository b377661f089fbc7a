from maybeset.cli.main import main

main()
