"""How feedline.core works. Nothing here is for other packages; they use `feedline.core.extend`."""
