from anyview.cli import main

main()
