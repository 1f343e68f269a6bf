"""The engine: values and their memory, dispatch, the tape and autodiff. It knows no single op."""
