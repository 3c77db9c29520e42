from opgen.commands import main

main(prog_name="opgen")
