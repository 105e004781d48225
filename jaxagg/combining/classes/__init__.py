"""What combining needs besides, when candidates give each class a chance."""
