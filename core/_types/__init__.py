"""What describes a tensor without its values: dtype, device, shape and layout. It knows no op."""
