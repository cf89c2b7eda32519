from moot.faces.cli import main

main()
