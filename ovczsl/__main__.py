from ovczsl.cli import main

main()
