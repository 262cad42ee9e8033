from kayser.cli.main import main

main()
