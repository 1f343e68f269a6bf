"""The engine: values, the handles that name them, dispatch and autodiff. It knows no single op."""
