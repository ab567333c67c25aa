from attrveil.cli.main import main

main()
