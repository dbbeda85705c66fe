import sys

if sys.argv[1:3] == ["conform", "record"]:
    # A borrowed GPU machine may have no more than Python and NumPy.
    from ptxlab._cli.record import record
    from ptxlab._cli.report import whole_output

    with whole_output():
        record(sys.argv[3:])
else:
    from ptxlab._cli.main import main

    main(prog_name="ptxlab")
