from mcusplit.cli import main

main()
