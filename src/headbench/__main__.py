from headbench.cli import main

main()
