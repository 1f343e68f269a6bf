"""The layers, which `singe.nn` exports. Each holds state and calls a function."""
