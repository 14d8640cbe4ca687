"""The parts of a formula: its syntax, its functions, and the columns that it makes."""
