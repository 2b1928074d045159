"""The code that only the book *Improbable Words* needs. It is built on `helpers`."""
