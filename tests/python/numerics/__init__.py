"""How exact floating-point results are."""
