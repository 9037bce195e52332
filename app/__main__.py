from conceptloop.app.cli import main

main()
