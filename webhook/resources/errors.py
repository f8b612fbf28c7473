"""What can go wrong with a quantity, or in the algebra."""


class QuantityError(ValueError):
    """The text is not a quantity or a fraction."""


class QuantityTooLargeError(QuantityError):
    """Past our limits. The API server takes a quantity of any size, so this is no slip in a file."""


class AlgebraError(ArithmeticError):
    """The operation has no result for these operands."""
