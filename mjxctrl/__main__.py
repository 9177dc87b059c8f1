from mjxctrl.cli import main

main()
