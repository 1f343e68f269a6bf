"""The functions behind the layers, which `singe.nn.functional` exports."""
