from controld.daemon.main import main

main()
