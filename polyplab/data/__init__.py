"""Reading files, finding pairs, named data sets and splits, the audit, and phantoms."""
