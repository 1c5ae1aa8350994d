"""Which channel messages the owner hears of, by rule or by the category that a model gave them."""
