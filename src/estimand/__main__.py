from estimand.cli import main

main()
