"""Tables that compare generators on the same pairs: the paper's Tables 1 to 3."""
