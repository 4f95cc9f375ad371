"""One use case each. A command of the command line calls one function from here."""
