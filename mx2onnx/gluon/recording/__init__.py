"""Recording the operators that a plain Gluon block runs, as a symbol whose sizes stay free."""
