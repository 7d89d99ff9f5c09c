"""Random loop nests of the kinds that the compiler reorders, tiles or gives other lanes."""
