"""The user's settings files, as an admin sees and changes them."""
