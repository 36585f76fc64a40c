from posesweep.experiments.cli import main

main()
